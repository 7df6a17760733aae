package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

// maxInline is the most data that is sent as text, at twice its size.
const maxInline = 32 << 10

// insert does not leave the choice of protocol to the pool's settings. Text saves
// a small statement the round trip of preparing it, but would push a large one
// over max_allowed_packet.
func insert(ctx context.Context, to sqlstore.Execer, statement string, args []any) error {
	if sqlstore.Size(args) <= maxInline {
		_, err := to.ExecContext(ctx, inline(statement, args))
		return err
	}
	prepared, err := to.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	_, err = prepared.ExecContext(ctx, args...)
	return err
}

// inline puts integers, strings and bytes in the place of parameters. Hexadecimal
// needs no escaping, and means the same in every character set and SQL mode.
func inline(statement string, args []any) string {
	var text strings.Builder
	text.Grow(len(statement) + 2*sqlstore.Size(args) + 8*len(args))
	quoted := strings.LastIndexByte(statement, '`') + 1 // the database's name may hold a question mark
	text.WriteString(statement[:quoted])
	statement = statement[quoted:]
	for _, arg := range args {
		var before string
		before, statement, _ = strings.Cut(statement, "?")
		switch arg.(type) {
		case string, []byte:
			fmt.Fprintf(&text, "%sx'%x'", before, arg)
		default:
			fmt.Fprintf(&text, "%s%d", before, arg)
		}
	}
	text.WriteString(statement)
	return text.String()
}
