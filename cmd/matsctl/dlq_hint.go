package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

// hint says what an id that chose no letter of the box may be instead. It takes only
// one look into each of the endpoint's boxes, so that a typo stays cheap.
func hint(ctx context.Context, client *admin.Client, box admin.Box, id string) string {
	other := admin.Box{Endpoint: box.Endpoint, Muted: !box.Muted}
	for _, b := range []admin.Box{box, other} {
		listing, _ := client.Browse(ctx, b) // without it, the hint is only vaguer
		for _, l := range listing.Letters {
			what := resemblance(id, l)
			switch {
			case what == "":
			case b == box:
				return what
			case b.Muted:
				return "that is among the muted letters, which list, show, reissue and delete reach with -muted"
			default:
				return "that is among the dead letters, not the muted ones"
			}
		}
	}
	list := "matsctl dlq list " + box.Endpoint
	if box.Muted {
		list += " -muted"
	}
	return fmt.Sprintf("%q lists the IDs; a letter's changes if it dies again", list)
}

// resemblance is empty if id has nothing to do with the letter.
func resemblance(id string, l admin.Letter) string {
	const telling = 4 // digits; fewer would match by chance
	switch {
	case id == l.ID || id == l.MessageID:
		return fmt.Sprintf("%s is one letter, of the group %s", id, l.Group)
	case id == l.Group:
		return fmt.Sprintf("%s is a group; list and the actions take it as -group %[1]s", id)
	case id == l.TraceID:
		return fmt.Sprintf("that is a trace id, which only show takes; a letter with it has the ID %s", l.ID)
	case len(id) >= telling && strings.HasPrefix(l.ID, id):
		return "give the whole ID, such as " + l.ID
	case len(id) >= telling && strings.HasPrefix(l.Group, id):
		return "give the whole group, such as -group " + l.Group
	}
	return ""
}
