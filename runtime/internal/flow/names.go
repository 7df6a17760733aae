package flow

import "strings"

// This file makes and parses the name of every stage and queue. Names are given
// without the prefix, which the broker's driver adds. Other nodes and stored
// messages go by these names, so they never change.

// separator ends the stage, endpoint or app in a queue's name. No id holds one.
const separator = "~"

// Names that cannot be the id of an application's topic or endpoint.
const (
	// ControlTopic carries operators' commands to the nodes.
	ControlTopic = "mats~control"
	// ReleasedBlobsQueue is the durable queue for the keys of blobs that no message
	// needs any more. Whoever disposes of a message publishes them there, and the
	// nodes that reach the blob store act on it.
	ReleasedBlobsQueue = "mats~released-blobs"
)

// StageID returns the id of an endpoint's named stage. The first stage has no
// name, and goes by the id of the endpoint.
func StageID(endpoint, name string) string {
	if name == "" {
		return endpoint
	}
	return endpoint + ":" + name
}

// SplitStage is the inverse of StageID.
func SplitStage(stage string) (endpoint, name string) {
	endpoint, name, _ = strings.Cut(stage, ":")
	return endpoint, name
}

// EndpointOf returns the endpoint that a stage belongs to.
func EndpointOf(stage string) string {
	endpoint, _ := SplitStage(stage)
	return endpoint
}

// InteractiveQueue returns a stage's queue for interactive flows.
func InteractiveQueue(stage string) string { return stage + "~interactive" }

// TransientQueue returns a stage's queue for non-persistent flows.
func TransientQueue(stage string) string { return stage + "~transient" }

// ExpressQueue returns a stage's queue for flows that are both non-persistent and interactive.
func ExpressQueue(stage string) string { return stage + "~express" }

// DeadLetterQueue returns the queue for the dead letters of a stage's endpoint.
func DeadLetterQueue(stage string) string { return EndpointOf(stage) + "~dead" }

// MutedQueue returns the queue for those dead letters that an operator has muted.
func MutedQueue(stage string) string { return EndpointOf(stage) + "~muted" }

// ReplyQueueStem returns how the names of an app's private queues for replies begin.
// A unique id follows.
func ReplyQueueStem(app string) string { return app + "~replies." }

// ListenerQueueStem is ReplyQueueStem for the private queues of listeners.
func ListenerQueueStem(app string) string { return app + "~listens." }

// QueueOwner returns the stage, endpoint or app that a queue belongs to. Unlike
// ParseQueue, it does not check the name.
func QueueOwner(queue string) string {
	owner, _, _ := strings.Cut(queue, separator)
	return owner
}

// A QueueRole says what a queue is for.
type QueueRole string

// A stage has the first four, and an endpoint the next two.
const (
	RoleOrdinary    QueueRole = "ordinary"
	RoleInteractive QueueRole = "interactive"
	RoleTransient   QueueRole = "transient"
	RoleExpress     QueueRole = "express"
	RoleDead        QueueRole = "dead"
	RoleMuted       QueueRole = "muted"
	// RoleDelay and RoleOrphan are a driver's own queues, for delayed messages and for
	// those whose queue was gone when they fell due.
	RoleDelay         QueueRole = "delay"
	RoleOrphan        QueueRole = "orphan"
	RoleReleasedBlobs QueueRole = "released-blobs"
	// RolePrivate is a driver's lock, or holds the replies or events of one process.
	RolePrivate QueueRole = "private"
	// RoleOther is for a name that the runtime never gives.
	RoleOther QueueRole = "other"
)

// ParseQueue says what the named queue is for. The endpoint and the stage are
// empty where the role has none.
func ParseQueue(name string) (role QueueRole, endpoint, stage string) {
	owner, suffix, _ := strings.Cut(name, separator)
	family, _, _ := strings.Cut(suffix, ".")
	endpoint = EndpointOf(owner)
	switch {
	case name == ReleasedBlobsQueue:
		return RoleReleasedBlobs, "", ""
	case owner == "" && suffix == "orphan":
		return RoleOrphan, "", ""
	case owner == "" && family == "delay":
		return RoleDelay, "", ""
	case family == "lock", family == "replies", family == "listens":
		return RolePrivate, "", ""
	case !isStageID(owner):
	case name == owner:
		return RoleOrdinary, endpoint, owner
	case name == InteractiveQueue(owner):
		return RoleInteractive, endpoint, owner
	case name == TransientQueue(owner):
		return RoleTransient, endpoint, owner
	case name == ExpressQueue(owner):
		return RoleExpress, endpoint, owner
	case name == DeadLetterQueue(owner):
		return RoleDead, endpoint, ""
	case name == MutedQueue(owner):
		return RoleMuted, endpoint, ""
	}
	return RoleOther, "", ""
}

func isStageID(id string) bool {
	endpoint, name, named := strings.Cut(id, ":")
	return CheckEndpointID(endpoint) == nil && (!named || CheckName("", name) == nil)
}
