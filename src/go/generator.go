// Package idgen makes 64-bit, time-ordered, fleet-wide unique IDs with libidgen.
package idgen

// #cgo pkg-config: idgen
// #include "calls.h"
import "C"

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"
	"unsafe"
)

// MaxBatch is the most IDs that NextBatch makes at once.
const MaxBatch = C.IDGEN_MAX_BATCH

// A Generator makes IDs under a lease from a registry. It is safe for concurrent use.
type Generator struct {
	owner *handleOwner // shared by copies of the Generator
}

// A handleOwner has the finalizer that frees a handle, once no call can be using it.
type handleOwner struct {
	handle *C.idgen

	// Go packs small objects that hold no Go pointer into shared blocks, and
	// runs their finalizers only when the whole block is garbage.
	_ *byte
}

// An Option changes one of the defaults of Open.
type Option func(*C.idgen_options)

// WithSequenceBits gives the registry's number of sequence bits, 8 to 16. The default is 12.
func WithSequenceBits(bits int) Option {
	return func(options *C.idgen_options) { options.sequence_bits = saturate(int64(bits)) }
}

// WithMaxClockWait sets how large a step back of the clock a call waits out. The default is 10 ms.
func WithMaxClockWait(wait time.Duration) Option {
	return func(options *C.idgen_options) { options.max_clock_wait_ms = saturate(wait.Milliseconds()) }
}

// WithMaxClockLead sets how far IDs may run ahead of a clock that has stepped back. The default is 5 s.
func WithMaxClockLead(lead time.Duration) Option {
	return func(options *C.idgen_options) { options.max_clock_lead_ms = C.int64_t(lead.Milliseconds()) }
}

// WithLeaseWait sets how long a call waits when there is no lease. The default is 5 s.
func WithLeaseWait(wait time.Duration) Option {
	return func(options *C.idgen_options) { options.lease_wait_ms = saturate(wait.Milliseconds()) }
}

// saturate narrows a value so that one out of range stays out of range.
func saturate(value int64) C.int {
	return C.int(min(max(value, math.MinInt32), math.MaxInt32))
}

// Open returns a generator for the registries, which are libpq connection strings separated by ";".
// It does not wait for a lease; the first ID does.
func Open(registries string, options ...Option) (*Generator, error) {
	if strings.ContainsRune(registries, 0) {
		return nil, &callError{ErrArgument, "the registry list contains a NUL character"}
	}
	list := C.CString(registries)
	defer C.free(unsafe.Pointer(list))

	settings := C.default_options()
	for _, option := range options {
		option(&settings)
	}
	reply := C.call_open(list, settings)
	if err := errorOf(reply.status); err != nil {
		return nil, err
	}
	owner := &handleOwner{handle: reply.handle}

	// Closing can take a second, which must not hold up other finalizers.
	runtime.SetFinalizer(owner, func(owner *handleOwner) { go C.idgen_close(owner.handle) })
	return &Generator{owner}, nil
}

// Next returns a new ID.
func (g *Generator) Next() (int64, error) {
	reply := C.call_next(g.owner.handle)
	runtime.KeepAlive(g.owner)
	return int64(reply.id), errorOf(reply.status)
}

// NextBatch returns up to MaxBatch new IDs, ascending.
func (g *Generator) NextBatch(count int) ([]int64, error) {
	if count < 0 || count > MaxBatch {
		return nil, &callError{ErrArgument, fmt.Sprintf("count must be from 0 to %d, not %d", MaxBatch, count)}
	}
	ids := make([]int64, count)
	status := C.call_next_batch(g.owner.handle, (*C.int64_t)(unsafe.SliceData(ids)), C.size_t(count))
	runtime.KeepAlive(g.owner)
	if err := errorOf(status); err != nil {
		return nil, err
	}
	return ids, nil
}

// Close releases the lease, waiting a second at most. Calls for IDs then fail with ErrClosed.
// It may be called more than once, and always returns nil.
//
// Go runs nothing at exit, so defer it in main. Otherwise the worker ID stays taken until its lease expires.
func (g *Generator) Close() error {
	C.idgen_shutdown(g.owner.handle)
	runtime.KeepAlive(g.owner)
	return nil
}
