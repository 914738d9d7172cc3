# idgen_hide takes SHA-256 from OpenSSL, which the server and libpq load anyway.
SHLIB_LINK += -lcrypto
