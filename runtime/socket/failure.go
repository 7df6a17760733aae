package socket

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
)

// ErrForbidden is the usual refusal of a request. The client gets the code "forbidden".
var ErrForbidden error = &mats.Failure{Code: "forbidden", Message: "you may not do this"}

// ErrUnavailable is for [Config.Authenticate] to wrap when it cannot check a token for now. The
// client then keeps its calls, and tries again.
var ErrUnavailable = errors.New("tokens cannot be checked for now")

var (
	errNotExposed = &mats.Failure{Code: "not_exposed", Message: "the server does not offer this"}
	errLimit      = &mats.Failure{Code: "limit", Message: "too many calls or subscriptions are open on this socket"}
	errInternal   = &mats.Failure{Code: "internal", Message: "the server could not handle this"}
)

const codeInvalid = "invalid"

// ownMessages replace those of the runtime's failures, which name stages and operators.
var ownMessages = map[string]string{
	mats.CodeTimeout:   "a step took too long",
	mats.CodeBusy:      "the same thing is already under way",
	mats.CodeCancelled: "this was cancelled",
}

// invalidRequest names the field at fault. The decoder's own text would name Go types.
func invalidRequest(err error) *mats.Failure {
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && misfit.Field != "" {
		return &mats.Failure{Code: codeInvalid, Message: fmt.Sprintf("the request's field %.200s has a value that does not fit it", misfit.Field)}
	}
	return &mats.Failure{Code: codeInvalid, Message: "the request is not JSON that fits the endpoint"}
}

// unsendable passes on what is wrong with a key. The other causes name Go types and the broker's settings.
func unsendable(err error) *mats.Failure {
	if _, cause, _ := strings.Cut(err.Error(), mats.ErrUnsendable.Error()+": "); strings.HasPrefix(cause, "the request's key ") {
		return &mats.Failure{Code: codeInvalid, Message: cause}
	}
	return &mats.Failure{Code: codeInvalid, Message: "the request is too large, or holds a value that cannot be sent"}
}

func failureFrame(id string, failure *mats.Failure, uncertain bool) frame.Out {
	message, replaced := ownMessages[failure.Code]
	if !replaced {
		message = failure.Message
	}
	return frame.Out{Type: frame.Failure, ID: id, Code: failure.Code, Message: message, Uncertain: uncertain}
}

// guarded runs application code, and returns its panic as an error.
func guarded(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return run()
}
