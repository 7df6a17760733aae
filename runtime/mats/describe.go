package mats

import "time"

// A Description is what a node hosts, and how it is doing.
type Description struct {
	App     string `json:"app"`
	Version string `json:"version,omitempty"`
	Prefix  string `json:"prefix"`
	// Replica tells the node from all others. It starts with the host's name.
	Replica   string    `json:"replica"`
	CreatedAt time.Time `json:"createdAt"`
	// Trouble is the text of [Node.Health], and empty if all is well.
	Trouble string `json:"trouble,omitempty"`
	// Stages are in the order that they were hosted.
	Stages []StageDescription `json:"stages"`
}

// A StageDescription is one stage on one node.
type StageDescription struct {
	ID       string `json:"id"`
	Endpoint string `json:"endpoint"`
	// Topic is set for a subscription.
	Topic string `json:"topic,omitempty"`
	// Input, State and Reply name Go types. Reply is known only for an endpoint of
	// one stage, and State only for the others.
	Input string `json:"input"`
	State string `json:"state,omitempty"`
	Reply string `json:"reply,omitempty"`
	// Source is the file and line that hosted the endpoint.
	Source string `json:"source"`

	Concurrency  int  `json:"concurrency"`
	Batch        int  `json:"batch"`
	AtLeastOnce  bool `json:"atLeastOnce,omitempty"`
	SingleActive bool `json:"singleActive,omitempty"`
	Paused       bool `json:"paused,omitempty"`
	// Busy counts the workers that have a message, and Waiting the messages that
	// the node has fetched and not yet begun.
	Busy    int `json:"busy,omitempty"`
	Waiting int `json:"waiting,omitempty"`
}
