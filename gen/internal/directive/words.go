package directive

import (
	"fmt"
	"go/token"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"
)

// An id and a stage name together become a queue name, which AMQP limits to 255 bytes.
const (
	maxIDBytes        = 128
	maxStageNameBytes = 48
)

var idPattern = regexp.MustCompile(`^[\pL\p{Nd}_-]+(\.[\pL\p{Nd}_-]+)+$`)

// A stage becomes a method of the flow type, where these names would hide a
// field or a method, or give a handler that the interface already has.
var reservedStageNames = []string{
	"AfterCommit", "Attach", "Attachment", "End", "Fail", "Failed", "IdempotencyKey", "Info",
	"Logger", "Measure", "Reply", "Stage", "Start", "State", "Time", "TraceID", "Tx",
}

func checkID(id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("%q is not an id; write Service.name, two or more dot-separated segments of letters, digits, _ and -", id)
	}
	if len(id) > maxIDBytes {
		return fmt.Errorf("id is %d bytes long; shorten it to at most %d", len(id), maxIDBytes)
	}
	return nil
}

func checkGoName(name string) error {
	if !token.IsIdentifier(name) || !token.IsExported(name) {
		return fmt.Errorf("%q is not an exported Go identifier; begin with an upper-case letter, then use letters, digits and _", name)
	}
	return nil
}

func checkStageName(name string) error {
	if slices.Contains(reservedStageNames, name) {
		return fmt.Errorf("stage name %s is reserved; choose one other than %s", name, strings.Join(reservedStageNames, ", "))
	}
	if len(name) > maxStageNameBytes {
		return fmt.Errorf("stage name is %d bytes long; shorten it to at most %d", len(name), maxStageNameBytes)
	}
	return checkGoName(name)
}

func checkTypeName(name string) error {
	if !token.IsIdentifier(name) {
		return fmt.Errorf("%q is not the name of a type in this package; declare an alias for it, and name that", name)
	}
	return nil
}

func checkFieldName(name string) error {
	if !token.IsIdentifier(name) {
		return fmt.Errorf("%q is not the name of a field; give key= the Go name of one field of the request, as in key=Customer", name)
	}
	return nil
}

func checkImportPath(path string) error {
	if module.CheckImportPath(path) != nil {
		return fmt.Errorf("%q is not an import path; write the package's full path, as in a Go import", path)
	}
	return nil
}
