/*
 * list.c
 *		Lists of registries, as people type them.
 */
#include <string.h>

#include "client/registry_list.h"
#include "unit/tap.h"

static IdgenRegistryList list;
static char error[IDGEN_DETAIL_SIZE];

/* "names" has the name of each entry, with a "|" after it. */
static bool
reads_as(const char *text, const char *names)
{
	if (!idgen_list_parse(&list, text, error, sizeof(error)))
		return false;
	for (int i = 0; i < list.count; i++)
	{
		size_t length = strlen(list.entries[i].name);

		if (strncmp(names, list.entries[i].name, length) != 0 ||
			names[length] != '|')
			return false;
		names += length + 1;
	}
	return *names == '\0';
}

static bool
rejected(const char *text, const char *reason)
{
	return !idgen_list_parse(&list, text, error, sizeof(error)) &&
		   strstr(error, reason) != NULL && strstr(error, "s3c") == NULL;
}

static void
accepts_every_usual_form(void)
{
	CHECK(reads_as("", "") && reads_as(" \t\n", ""));
	CHECK(reads_as("host=a dbname=ids;host=b port=6432", "a/ids|b:6432|"));
	CHECK(reads_as("\n  HOST = a  DbName='ids' ;\r\n;host=b;", "a/ids|b|"));
	CHECK(reads_as(
		"postgres://u@a/ids ; POSTGRESQL://b:1,c:2/ids?sslmode=require",
		"a/ids|b,c:1,2/ids|"));
	CHECK(list.entries[1].host_count == 2 && !list.entries[1].has_secret);
	CHECK(reads_as("service=ids; dbname=ids; hostaddr=::1",
				   "ids|[local]/ids|::1|"));
}

static void
finds_the_end_of_a_password(void)
{
	CHECK(reads_as("host=a password='s3c;\\'ret'; host=b", "a|b|"));
	CHECK(list.entries[0].has_secret && !list.entries[1].has_secret);
	CHECK(reads_as("host=a password=s3c\\;ret; host=b", "a|b|"));
	CHECK(reads_as("host=a password=s3c'ret; host=b", "a|b|"));
	CHECK(reads_as("postgres://u:s3c'ret@a; host=b sslpassword=s3c", "a|b|"));
	CHECK(list.entries[0].has_secret && list.entries[1].has_secret);
}

static void
names_the_fault_but_no_secret(void)
{
	char long_text[2 * IDGEN_CONNINFO_SIZE] = "password=s3c";

	CHECK(rejected("host=a; password='s3c",
				   "entry 2 of the registry list has an unterminated"));
	CHECK(rejected("password=x s3cret", "neither keyword=value"));
	CHECK(rejected("db1:5432", "neither keyword=value"));
	CHECK(rejected("s3c=ret", "keyword"));
	CHECK(rejected("postgres://u:s3c%zz@a", "malformed URI"));
	CHECK(rejected("postgres://u:x@s3c@a", "percent-encoded"));
	CHECK(rejected("postgres://u:1/s3c@a/ids", "percent-encoded"));
	CHECK(rejected("postgres://u:s3c;ret@a", "port"));
	CHECK(rejected("dbname=postgres://u:s3c@a", "connection string where"));
	CHECK(rejected("host= password=s3c", "connection string where"));
	CHECK(rejected("host=a,b port=1,2,3", "different numbers"));
	CHECK(rejected("host=a connect_timeout=soon", "connect_timeout"));
	CHECK(rejected(" ; ", "only separators"));
	CHECK(rejected(
		"port=1;port=2;port=3;port=4;port=5;port=6;port=7;port=8;port=9",
		"limit of 8"));

	memset(long_text + strlen(long_text), 'x', IDGEN_CONNINFO_SIZE);
	CHECK(rejected(long_text, "longer than"));
}

int
main(void)
{
	accepts_every_usual_form();
	finds_the_end_of_a_password();
	names_the_fault_but_no_secret();
	return tap_finish();
}
