package sqlite_test

import (
	"database/sql"
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

func TestTimesScanBackInAnyZone(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "test.db")
	c := drivertest.UseStore(t, open(t, path))
	c.Exec(c.DB(), "CREATE TABLE times (at DATETIME, day DATE, stamp TIMESTAMP, words TEXT)")
	// This pool stores times as the first release did.
	released, err := sql.Open("sqlite", path)
	c.Must(err)
	defer released.Close()

	var fromJSON time.Time
	c.Must(json.Unmarshal([]byte(`"2027-01-02T10:00:00+02:00"`), &fromJSON))
	for _, want := range []time.Time{
		fromJSON, fromJSON.UTC(), time.Now(), {},
		fromJSON.Add(123456789).In(time.FixedZone("", -(3*3600 + 1800))),
		fromJSON.In(time.FixedZone("+0545", 5*3600+2700)),
		fromJSON.In(time.FixedZone("head office", 3600)),
	} {
		c.Exec(c.DB(), "DELETE FROM times")
		_, err := released.ExecContext(c.Ctx, "INSERT INTO times VALUES (?1, ?1, ?1, ?1)", want)
		c.Must(err)
		tx, loan := c.Borrow()
		c.Exec(loan, "INSERT INTO times VALUES (?1, ?1, ?1, ?1)", want)
		var rows []struct {
			At    time.Time
			Day   *time.Time
			Stamp sql.NullTime
			Words string
		}
		c.Must(loan.SelectContext(c.Ctx, &rows, "SELECT * FROM times WHERE at = ?", want))
		tx.Rollback()
		if len(rows) != 2 {
			t.Fatalf("%v equals %d rows, want the old one and the new", want, len(rows))
		}
		for _, row := range rows {
			if row.At.Format(time.RFC3339Nano) != want.Format(time.RFC3339Nano) || !row.Day.Equal(want) || !row.Stamp.Time.Equal(want) || row.Words != want.String() {
				t.Errorf("%v came back as %+v", want, row)
			}
		}
		stmt, err := c.DB().PreparexContext(c.Ctx, "SELECT at FROM times")
		c.Must(err)
		var got time.Time
		c.Must(stmt.GetContext(c.Ctx, &got))
		c.Must(stmt.Close())
		if !got.Equal(want) {
			t.Errorf("%v came back from a prepared statement as %v", want, got)
		}
	}
}
