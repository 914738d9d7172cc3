/*
 * forms.c
 *		The SQL functions for the public forms of an ID.
 *
 * Their C names differ from those in SQL, which libidgen uses.
 */
#include "postgres.h"

#include <openssl/crypto.h>
#include <openssl/err.h>

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "extension/compat.h"
#include "forms/base32.h"
#include "forms/feistel.h"

/* How many characters of a bad text an error quotes */
#define QUOTED_LENGTH 40

/* The latest key of one call in a query, and its digest. */
typedef struct KeyCache
{
	IdgenFeistelKey derived;
	size_t size;
	char secret[FLEXIBLE_ARRAY_MEMBER];
} KeyCache;

PG_FUNCTION_INFO_V1(idgen_sql_to_text);
PG_FUNCTION_INFO_V1(idgen_sql_from_text);
PG_FUNCTION_INFO_V1(idgen_sql_hide);
PG_FUNCTION_INFO_V1(idgen_sql_reveal);

static text *
encode(uint64_t value)
{
	char digits[IDGEN_BASE32_LENGTH];

	idgen_base32_encode(value, digits);
	return cstring_to_text_with_len(digits, sizeof(digits));
}

static uint64_t
decode(const text *form)
{
	const char *digits = VARDATA_ANY(form);
	int length = VARSIZE_ANY_EXHDR(form);
	uint64_t value;
	const char *reason = idgen_base32_decode(digits, length, &value);

	if (reason != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid text form of an ID: \"%.*s\"",
					   pg_mbcharcliplen(digits, length, QUOTED_LENGTH), digits),
				errdetail("It %s.", reason));
	return value;
}

/* Raises the error of a hash that failed. */
static void
check_hash(bool succeeded)
{
	char reason[128];

	if (succeeded)
		return;
	ERR_error_string_n(ERR_get_error(), reason, sizeof(reason));
	ERR_clear_error();
	ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
			errmsg("could not compute SHA-256: %s", reason));
}

/* Returns the one hash context that this process keeps until it exits. */
static EVP_MD_CTX *
session_hash(void)
{
	static EVP_MD_CTX *hash;

	if (hash == NULL)
		hash = idgen_feistel_new_hash();
	check_hash(hash != NULL);
	return hash;
}

/* Returns the digest of the second argument, which seldom changes. */
static const IdgenFeistelKey *
key_argument(FunctionCallInfo fcinfo)
{
	const bytea *key = PG_GETARG_BYTEA_PP(1);
	size_t size = VARSIZE_ANY_EXHDR(key);
	KeyCache *cache = fcinfo->flinfo->fn_extra;

	if (size < IDGEN_MIN_KEY_SIZE)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key is too short"),
				errdetail("It has %zu bytes, and must have at least %d.", size,
						  IDGEN_MIN_KEY_SIZE));
	if (cache != NULL && cache->size == size &&
		CRYPTO_memcmp(cache->secret, VARDATA_ANY(key), size) == 0)
		return &cache->derived;

	cache = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt,
							   offsetof(KeyCache, secret) + size);
	cache->size = size;
	memcpy(cache->secret, VARDATA_ANY(key), size);
	check_hash(idgen_feistel_derive_key(session_hash(), &cache->derived,
										cache->secret, size));

	if (fcinfo->flinfo->fn_extra != NULL)
		pfree(fcinfo->flinfo->fn_extra);
	fcinfo->flinfo->fn_extra = cache;
	return &cache->derived;
}

Datum
idgen_sql_to_text(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(encode(PG_GETARG_INT64(0)));
}

Datum
idgen_sql_from_text(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64((int64) decode(PG_GETARG_TEXT_PP(0)));
}

Datum
idgen_sql_hide(PG_FUNCTION_ARGS)
{
	uint64_t value = PG_GETARG_INT64(0);

	check_hash(
		idgen_feistel_encrypt(session_hash(), key_argument(fcinfo), &value));
	PG_RETURN_TEXT_P(encode(value));
}

Datum
idgen_sql_reveal(PG_FUNCTION_ARGS)
{
	/* Check the key first, or swapped arguments would put it in an error. */
	const IdgenFeistelKey *key = key_argument(fcinfo);
	uint64_t value = decode(PG_GETARG_TEXT_PP(0));

	check_hash(idgen_feistel_decrypt(session_hash(), key, &value));
	PG_RETURN_INT64((int64) value);
}
