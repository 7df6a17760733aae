package breaking_test

import "testing"

func TestSubscriptionsAndSchedulesThatAreLeftBehind(t *testing.T) {
	const topics = "//mats:topic S.placed\n//mats:topic S.paid as=Settled\ntype Event struct{}\n"
	hosting := func(name, body string, edits []string, want ...string) change {
		return change{name: name, shared: topics + `const Mail = "S.mail"`, source: "func host(node *mats.Node, region string) {\n" + body + "\n}\nvar _ shared.Event", edits: edits, want: want}
	}
	const (
		subscribe = `shared.SubscribePlaced(node, "S.audit", nil)`
		schedule  = `mats.Schedule(node, "S.sweep", "@daily", "UTC", nil)`
		loop      = `for _, id := range []string{"S.first", "S.audit"} { shared.SubscribePlaced(node, id, nil) }`
		table     = `for _, job := range []struct{ id string }{{id: "S.sweep"}} { mats.Schedule(node, job.id, "@daily", "UTC", nil) }`
		helper    = "listen(node, \"S.audit\")\n}\nfunc listen(node *mats.Node, id string) {\nshared.SubscribePlaced(node, id, nil)"
		removed   = "subscription-removed S.audit"
	)
	rename := list("S.audit", "S.log")
	judge(t, []change{
		hosting("a new id", subscribe, rename, removed),
		hosting("gone", subscribe, list(subscribe, ""), removed),
		hosting("now a listener", subscribe, list(`SubscribePlaced(node, "S.audit",`, "ListenPlaced(node,"), removed),
		hosting("another topic", subscribe, list("SubscribePlaced", "SubscribeSettled"), "subscription-moved S.audit"),
		hosting("a constant of another package", "shared.SubscribePlaced(node, shared.Mail, nil)", list("S.mail", "S.post"), "subscription-removed S.mail"),
		hosting("a variable", "id := \"S.\" + \"audit\"\nshared.SubscribePlaced(node, id, nil)", list("audit", "log"), removed),
		hosting("a loop", loop, rename, removed),
		hosting("a helper", helper, rename, removed),
		hosting("partly known", `shared.SubscribePlaced(node, fmt.Sprintf("S.audit-%s", region), nil)`, rename, removed+"-*"),
		hosting("a schedule's id", schedule, list("S.sweep", "S.tidy"), "schedule-removed S.sweep"),
		hosting("a schedule is gone", schedule, list(schedule, ""), "schedule-removed S.sweep"),
		hosting("a table of schedules", table, list("S.sweep", "S.tidy"), "schedule-removed S.sweep"),
		hosting("the topic's own new id", subscribe, list("S.placed", "S.made as=Placed"), "topic-removed S.placed"),
		{name: "in the topic's package", source: topics + `func host() { SubscribePlaced(nil, "S.audit", nil) }`, edits: rename, want: list(removed)},

		hosting("one more", subscribe, list(subscribe, subscribe+"\n"+schedule+"\n"+`shared.SubscribeSettled(node, "S.log", nil)`)),
		hosting("the topic's Go name", subscribe, list("S.placed", "S.placed as=Made", "SubscribePlaced", "SubscribeMade")),
		hosting("into a constant", subscribe, list(subscribe, "const id = \"S.audit\"\nshared.SubscribePlaced(node, id, nil)")),
		hosting("into a loop", subscribe, list(subscribe, loop)),
		hosting("into a helper", subscribe, list(subscribe, helper)),
		hosting("into a setting", subscribe, list(`"S.audit"`, "region")),
		hosting("into another package", subscribe, list(subscribe, "", "const Mail", "func Host() { SubscribePlaced(nil, \"S.audit\", nil) }\nconst Mail")),
		hosting("another expression", schedule, list("@daily", "@hourly")),
		hosting("a method with such a name", "var bus Bus\nbus.SubscribePlaced(node, \"S.audit\", nil)\nbus.Schedule(node, \"S.audit\", nil)", rename),
	})
}
