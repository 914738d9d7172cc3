module bench

go 1.22

require (
	github.com/google/uuid v1.3.0
	idgen v0.0.0
)

// From Debian's golang-github-google-uuid-dev
replace github.com/google/uuid => /usr/share/gocode/src/github.com/google/uuid

replace idgen => ../../../src/go
