package idgen

// #include "calls.h"
import "C"

import (
	"time"
	"unsafe"
)

// Timestamp returns the time at which an ID was made, in UTC.
func Timestamp(id int64) time.Time {
	return time.UnixMilli(int64(C.idgen_timestamp(C.int64_t(id)))).UTC()
}

// ToText returns 13 characters that sort like the ID.
func ToText(id int64) string {
	reply := C.call_to_text(C.int64_t(id))
	return C.GoString(&reply.text[0])
}

// FromText returns the ID that ToText was given.
func FromText(text string) (int64, error) {
	reply := C.call_from_text(unsafe.Pointer(unsafe.StringData(text)), C.size_t(len(text)))
	return int64(reply.id), errorOf(reply.status)
}

// Hide returns 13 characters that show neither time nor order. The key has at least 16 bytes.
func Hide(id int64, key []byte) (string, error) {
	reply := C.call_hide(C.int64_t(id), unsafe.Pointer(unsafe.SliceData(key)), C.size_t(len(key)))
	return C.GoString(&reply.text[0]), errorOf(reply.status)
}

// Reveal returns the ID that Hide was given. A wrong key is no error: it gives another number.
func Reveal(text string, key []byte) (int64, error) {
	reply := C.call_reveal(unsafe.Pointer(unsafe.StringData(text)), C.size_t(len(text)),
		unsafe.Pointer(unsafe.SliceData(key)), C.size_t(len(key)))
	return int64(reply.id), errorOf(reply.status)
}
