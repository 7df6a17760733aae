package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

func tellStory(ctx context.Context, url string, p *provider) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for _, step := range []struct{ customer, does, method, query string }{
		{"bakery", "signs up", http.MethodPost, "?plan=basic"},
		{"bakery", "signs up again", http.MethodPost, "?plan=basic"},
		{"bakery", "changes its plan", http.MethodPut, "?plan=pro"},
		{"bakery", "cancels", http.MethodDelete, ""},
		{"bakery", "rejoins", http.MethodPost, "?plan=pro"},
		{"garage", "signs up with a bad card", http.MethodPost, "?plan=team"},
	} {
		address := url + "/subscriptions/" + step.customer
		code, answer, err := fetch(ctx, step.method, address+step.query)
		if err != nil {
			return err
		}
		fmt.Printf("%s %s: %s\n", step.customer, step.does, strings.TrimSpace(fmt.Sprint(code, " ", answer)))
		if step.method == http.MethodDelete {
			_, answer, err = fetch(ctx, http.MethodGet, address)
		} else {
			answer, err = awaitSleep(ctx, address)
		}
		if err != nil {
			return err
		}
		fmt.Printf("    %s; cents paid: %v\n", answer, p.statement(step.customer))
	}
	return nil
}

// awaitSleep polls a subscription until it has nothing to do, and says what comes next.
func awaitSleep(ctx context.Context, address string) (string, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		code, body, err := fetch(ctx, http.MethodGet, address)
		var status mats.Status
		if err == nil && code == http.StatusOK {
			err = json.Unmarshal([]byte(body), &status)
		}
		if err != nil {
			return "", err
		}
		if status.Activity == mats.Sleeping {
			return fmt.Sprintf("sleeping, with %s due on day %.0f", status.Stage, time.Until(status.Due).Hours()/24), nil
		}
	}
}

func fetch(ctx context.Context, method, address string) (code int, body string, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, strings.TrimSpace(string(text)), err
}
