package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/matsgen/matsgen/gen"
)

const overview = `
Without a command, matsgen reads //mats: directives and writes mats_gen.go into
each package that has some. It removes its output from a package that has none.
Packages are patterns as for go build, such as ./...; the default is ".".

Commands, each with its own -h:
%s
Directives, in the doc comment of a type. An ID is Service.name.
  //mats:request ID [as=Name]     declares an endpoint
  //mats:reply ID                 its reply; without one it is a terminator
  //mats:topic ID [as=Name]       declares a topic
  //mats:state ID                 the state of an endpoint with several stages
  //mats:state ID receives OTHER  a terminator for the replies of OTHER
  A request may end with key=Field: requests with one key then take turns, and
  Status and Cancel functions find its flow. Add unique to refuse them instead.
After a state:
  //mats:stage X calls ID         f.X calls ID, and OnX gets the reply
  //mats:stage X gathers ID       f.X calls ID in parallel; OnX gets all replies
  //mats:stage X takes T          f.X passes a T on to OnX
  //mats:stage X awaits T         f.X parks the flow until it is resumed with a T
  //mats:goto X ID                f.X hands the flow over to ID
  A stage may end with catch, timeout=30s or undo=ID.
In any comment:
  //mats:import PATH              also look for ids in that package
  //mats:breaks KEY REASON        acknowledges one intended break of a contract

Exit codes:
  0  all is well
  1  there are findings; all are listed, and no file was touched
  2  matsgen could not run
`

// generateCommand is the command without a name. Its help is that of the whole tool.
func generateCommand() command {
	var list strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&list, "  %-10s %s\n", c.name, c.summary)
	}
	return command{
		args:  "[command] [flags] [packages]",
		help:  fmt.Sprintf(overview, &list),
		setup: func(*flag.FlagSet) action { return generate },
	}
}

func generate(ctx context.Context, config gen.Config) error {
	result, err := analyzeAndWarn(ctx, config)
	if err != nil {
		return err
	}
	return result.Write()
}
