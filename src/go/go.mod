module idgen

go 1.21
