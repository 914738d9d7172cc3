package idgen

// #include "calls.h"
import "C"

import (
	"errors"
	"unsafe"
)

// The kinds of error, for errors.Is. An error's own text gives the cause.
var (
	// ErrNoLease means that the generator has no lease. A retry may work.
	ErrNoLease = errors.New("idgen: no lease")
	// ErrClockBehind means that the clock is behind the last ID. IDs resume when it catches up.
	ErrClockBehind = errors.New("idgen: clock behind")
	// ErrTimeRange means that the clock is outside the range of an ID.
	ErrTimeRange = errors.New("idgen: clock out of range")
	// ErrArgument means that an argument or the registry list is wrong.
	ErrArgument = errors.New("idgen: invalid argument")
	// ErrSystem means that the system refused memory, a file or a thread.
	ErrSystem = errors.New("idgen: system error")
	// ErrClosed means that the generator has been closed.
	ErrClosed = errors.New("idgen: closed")
)

var kinds = map[C.idgen_result]error{
	C.IDGEN_ERROR_NO_LEASE:     ErrNoLease,
	C.IDGEN_ERROR_CLOCK_BEHIND: ErrClockBehind,
	C.IDGEN_ERROR_TIME_RANGE:   ErrTimeRange,
	C.IDGEN_ERROR_ARGUMENT:     ErrArgument,
	C.IDGEN_ERROR_SYSTEM:       ErrSystem,
	C.IDGEN_ERROR_CLOSED:       ErrClosed,
}

type callError struct {
	kind    error
	message string
}

func (e *callError) Error() string { return "idgen: " + e.message }
func (e *callError) Unwrap() error { return e.kind }

// errorOf returns the error of a call, or nil.
func errorOf(status C.status) error {
	if status.result == C.IDGEN_OK {
		return nil
	}
	return takeError(status)
}

// takeError makes an error of a failed call, and frees its message.
func takeError(status C.status) error {
	defer C.free(unsafe.Pointer(status.message))
	return &callError{kinds[status.result], C.GoString(status.message)}
}
