module driver

go 1.22

require idgen v0.0.0

replace idgen => ../../../../src/go
