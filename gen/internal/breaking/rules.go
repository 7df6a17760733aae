package breaking

// A rule is one kind of break.
type rule struct {
	name, consequence, safeWay string
}

const (
	newID    = "Declare the new contract under a new id, such as Service.name.v2, and remove the old one once nothing uses it."
	newStage = "Declare a stage with a new name. Keep the old one, which nothing need enter, until its flows have finished."
	newField = "Add a field with a new JSON name and fill in both. Remove the old one in a later release."

	undecodable = "Messages of the other type are misread, or dead-lettered as undecodable."
	outOfRange  = "A number in flight that does not fit is rounded or dead-lettered, and an array loses its last elements."
)

var (
	endpointRemoved = rule{"endpoint-removed",
		"Requests, replies and undos on their way to it stay in a queue that nobody consumes.",
		"Move its callers away first, and remove it in a later release, once its queues are empty."}
	topicRemoved = rule{"topic-removed",
		"Subscribers stop hearing of it, and events in their queues may never be handled.",
		"Publish to the old and the new topic until every subscriber has moved and its queue is empty."}
	subscriptionRemoved = rule{"subscription-removed",
		"Its queue stays bound to the topic and fills for ever, and the events in it are never handled.",
		"Keep the id. To end the subscription, deploy without it and then run: matsctl queues retire ID"}
	subscriptionMoved = rule{"subscription-moved",
		"Its queue stays bound to the old topic too, whose events are then handled as if they were the new one's.",
		"Subscribe to the new topic under a new id. Once the old subscription is gone, run: matsctl queues retire ID"}
	scheduleRemoved = rule{"schedule-removed",
		"Its queue is left behind, with any tick that is yet to run. Under a new id, each tick runs twice while old and new replicas overlap.",
		"Keep the id. To end the schedule, deploy without it and then run: matsctl queues retire ID"}
	replyRemoved = rule{"reply-removed",
		"Requests whose callers wait for a reply are dead-lettered.",
		newID}
	receivesChanged = rule{"receives-changed",
		"Replies and failures that are on their way are read as something else.",
		newID}

	stageRemoved = rule{"stage-removed",
		"Flows that wait for it, or are on their way to it, never continue.",
		"Keep the stage and its handler, but stop entering it. Remove it in a later release, once those flows have finished."}
	stageChanged = rule{"stage-changed",
		"Flows that entered it before the change get input that its handler does not expect, or none.",
		newStage}
	catchRemoved = rule{"catch-removed",
		"Flows that wait there keep their timers. When one fires, nothing handles it, and the flow fails for good.",
		"Remove the timeout first, and keep catch and its handler until the last of those timers has fired."}
	undoAdded = rule{"undo-changed",
		"Flows that made the call before the change owe no undo, and no handler makes up for it any more when they fail.",
		"Add the undo first, and keep catch and its handler until the flows that began without it have finished."}
	undoRemoved = rule{"undo-changed",
		"Flows that made the call before the change still owe the undo, so a handler that reverses the call and fails reverses it twice.",
		"Remove the undo from a stage with a new name, and keep the old one until its flows have finished."}
	stateRemoved = rule{"state-removed",
		"The state that flows in flight were started with is dropped.",
		"Stop starting flows with a state first, and remove it in a later release."}

	fieldRemoved = rule{"field-removed",
		"Messages in flight silently lose its value, and replicas that still read it get a zero value.",
		"Stop reading it, but go on filling it in. Remove it in a later release, once no reader is left."}
	fieldRenamed = rule{"field-renamed",
		"Messages in flight silently arrive with a zero value, as do new ones at replicas not yet upgraded.",
		"Keep the old name in the json tag; the Go name is free to change."}
	fieldShadows = rule{"field-shadows",
		"Decoding ignores case, so replicas not yet upgraded read it into the older field.",
		"Give it a JSON name that differs in more than case."}
	fieldLengthened = rule{"field-lengthened",
		"Replicas not yet upgraded silently drop the elements beyond the old length.",
		newField}
	omissionChanged = rule{"omission-changed",
		"A value that is left out and a zero value that is written are read differently, so an unset one may arrive as set, or the reverse.",
		"Keep the tag's omitempty or omitzero as it was, or add a field with a new JSON name."}
	enumChanged = rule{"enum-changed",
		"Messages in flight, and those of replicas not yet upgraded, hold values that now mean something else, or nothing.",
		"Keep each constant and its value, and give new constants values that were never used, as at the end of the list."}
	marshalerChanged = rule{"marshaler-changed",
		"matsgen cannot tell what this code writes and reads. If that has changed, messages in flight are misread or dead-lettered.",
		"Test that each version reads what the other writes, and then acknowledge it. Otherwise add a field with a new JSON name."}
	fieldRetyped  = rule{"field-retyped", undecodable, newField}
	fieldNarrowed = rule{"field-narrowed", outOfRange, newField}
	typeChanged   = rule{"type-changed", undecodable, newID}
)
