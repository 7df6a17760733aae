package flow

import "testing"

func TestQueueNamesAreTheReleasedOnesAndParseBack(t *testing.T) {
	const endpoint, stage = "Order.place", "Order.place:Reserve"
	for _, c := range []struct {
		name, want      string
		role            QueueRole
		endpoint, stage string
		owner           string
	}{
		{StageID(endpoint, ""), endpoint, RoleOrdinary, endpoint, endpoint, endpoint},
		{StageID(endpoint, "Reserve"), stage, RoleOrdinary, endpoint, stage, stage},
		{InteractiveQueue(stage), "Order.place:Reserve~interactive", RoleInteractive, endpoint, stage, stage},
		{TransientQueue(stage), "Order.place:Reserve~transient", RoleTransient, endpoint, stage, stage},
		{ExpressQueue(stage), "Order.place:Reserve~express", RoleExpress, endpoint, stage, stage},
		{DeadLetterQueue(stage), "Order.place~dead", RoleDead, endpoint, "", endpoint},
		{MutedQueue(stage), "Order.place~muted", RoleMuted, endpoint, "", endpoint},
		{ReplyQueueStem("shop") + "1", "shop~replies.1", RolePrivate, "", "", "shop"},
		{ListenerQueueStem("shop") + "1", "shop~listens.1", RolePrivate, "", "", "shop"},
		{ReleasedBlobsQueue, "mats~released-blobs", RoleReleasedBlobs, "", "", "mats"},
		{ControlTopic, "mats~control", RoleOther, "", "", "mats"},
	} {
		role, endpoint, stage := ParseQueue(c.name)
		if c.name != c.want || role != c.role || endpoint != c.endpoint || stage != c.stage || QueueOwner(c.name) != c.owner {
			t.Errorf("%s is the %s queue of %q, %q and %q; want %+v", c.name, role, endpoint, stage, QueueOwner(c.name), c)
		}
	}
}

func TestOtherQueuesBelongToNoStage(t *testing.T) {
	for name, want := range map[string]QueueRole{
		"~orphan":                  RoleOrphan,
		"~delay.1000ms":            RoleDelay,
		"~lock.Order.place":        RolePrivate,
		"":                         RoleOther,
		"two words":                RoleOther,
		"Order.place:":             RoleOther,
		"Order.place~":             RoleOther,
		"Order.place~delay":        RoleOther,
		"Order.place:Reserve~dead": RoleOther,
	} {
		if role, endpoint, stage := ParseQueue(name); role != want || endpoint != "" || stage != "" {
			t.Errorf("%q is the %s queue of %q and %q; want %s", name, role, endpoint, stage, want)
		}
	}
}
