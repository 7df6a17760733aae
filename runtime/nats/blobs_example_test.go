package nats_test

import (
	"log"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/nats"
)

func ExampleBroker_Blobs() {
	broker := nats.New("nats://localhost:4222")
	blobs := broker.Blobs("") // the default prefix
	defer blobs.Close()

	if _, err := mats.New(mats.Config{App: "invoices", Broker: broker, Blobs: blobs}); err != nil {
		log.Print(err)
	}
}
