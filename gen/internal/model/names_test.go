package model

import "testing"

func TestClientNameIsAlwaysExported(t *testing.T) {
	for service, want := range map[string]string{
		"Order":         "OrderClient",
		"front-desk_v2": "FrontDeskV2Client",
		"økonomi":       "ØkonomiClient",
		"3d":            "Service3dClient",
		"注文":            "Service注文Client",
	} {
		if got := (Service{Name: service}).ClientName(); got != want {
			t.Errorf("%s: got %s, want %s", service, got, want)
		}
	}
}
