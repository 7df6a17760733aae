package monitor_test

import (
	"fmt"
	"html"
	"regexp"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/memory"
)

var hiddenField = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)"`)

// fields returns the first hidden field of each name, as a form.
func (p response) fields() string {
	form := values("")
	for _, match := range hiddenField.FindAllStringSubmatch(p.html, -1) {
		if !form.Has(match[1]) {
			form.Set(match[1], html.UnescapeString(match[2]))
		}
	}
	return form.Encode()
}

// agree says yes to the question that a form leads to.
func (r *rig) agree(form, question, outcome string) {
	r.t.Helper()
	r.act("letters", r.act("letters", form, question).fields()+"&confirmed=1", outcome)
}

const bankPage = "dead?endpoint=Bank.charge"

func TestAnotherPersonsYesIsNoRepeat(t *testing.T) {
	r := newRig(t, admin.Config{Broker: memory.New()}, anyone)
	letters := make([]driver.Message, 1001) // so many that both pages come from one reading
	for i := range letters {
		letters[i] = deadLetter(fmt.Sprint("order-", i, "."), "no", time.Hour)
	}
	r.bury("Bank.charge~dead", letters...)
	firstPage, secondPage := r.await(bankPage+"&q=order-7.", "1 of 1,001"), r.await(bankPage+"&q=order-7.", "1 of 1,001")
	mute := func(p response) {
		form := values(p.fields())
		form.Del("all")
		r.agree(form.Encode()+"&action=mute", "Mute 1 dead letter", "1 letter muted")
		r.checkLeft(mutedBank, "order-7.")
	}
	mute(firstPage)
	r.act("letters", "endpoint=Bank.charge&muted=1&action=unmute&id=order-7.", "1 letter unmuted")
	mute(secondPage)
}

func TestATickStandsForOneCopy(t *testing.T) {
	r := newRig(t, admin.Config{Broker: memory.New()}, anyone)
	twin := deadLetter("twin", "no", time.Hour)
	r.bury("Bank.charge~dead", twin, twin, twin, twin, twin)
	tick := "&id=" + r.awaitLetters(bank, 5)[0].ID
	r.agree("endpoint=Bank.charge&once=a&action=delete"+tick, "Delete 1 dead letter", "1 letter deleted")
	r.act("letters", "endpoint=Bank.charge&once=b&action=reissue"+tick+tick, "2 letters reissued")
	r.checkLeft(bank, "twin", "twin")
}

func TestLettersWithoutMessageIDsAreToldApart(t *testing.T) {
	r := newRig(t, admin.Config{Broker: memory.New()}, anyone)
	first, second := deadLetter("first", "no", 0), deadLetter("second", "no", 0)
	first.ID, second.ID, second.Headers["mats-at"] = "", "", first.Headers["mats-at"]
	r.bury("Bank.charge~dead", first, second)
	r.agree("endpoint=Bank.charge&action=delete&id="+r.awaitLetters(bank, 2)[1].ID, "Delete 1 dead letter", "1 letter deleted")
	r.checkLeft(bank, "first")
}

func TestSearchFindsWhatALettersPageShows(t *testing.T) {
	r := newRig(t, admin.Config{Broker: memory.New()}, anyone)
	moved := forged(t, "moved-by-hand") // it has no headers
	moved.ID = ""
	r.bury("Bank.charge~dead", moved, deadLetter("spaced", "card \t declined", 0))
	r.await("search?q=moved-by-hand", "1 letter matches")
	r.await("letter?endpoint=Bank.charge&id=moved-by-hand", "No cause was recorded")
	r.await("search?q=card+declined", "1 letter matches")
}
