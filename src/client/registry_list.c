/*
 * registry_list.c
 *		Splits and checks a list of registries.
 *
 * libpq parses each entry, but we must find where it ends, since a quoted value
 * may hold a ";".  libpq's own messages quote the text, passwords included,
 * so none is passed on.
 */
#include "client/registry_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/notice.h"

#define SPACES " \t\n\r\f\v"
#define MAX_CONNECT_TIMEOUT_S 60

/* The entry being copied out of the list. */
typedef struct Scanner
{
	const char *next;
	char *conninfo;
	size_t length; /* counts on past the end of conninfo */
} Scanner;

static void
take(Scanner *scanner, size_t count, bool lower_case)
{
	for (; count > 0; count--)
	{
		char c = *scanner->next++;

		if (lower_case && c >= 'A' && c <= 'Z')
			c += 'a' - 'A';
		if (scanner->length < IDGEN_CONNINFO_SIZE - 1)
			scanner->conninfo[scanner->length] = c;
		scanner->length++;
	}
}

/* Take a value up to any of "stops" that no backslash escapes. */
static void
take_value(Scanner *scanner, const char *stops)
{
	while (strchr(stops, scanner->next[0]) == NULL)
		take(scanner,
			 scanner->next[0] == '\\' && scanner->next[1] != '\0' ? 2 : 1,
			 false);
}

static size_t
uri_scheme_length(const char *text)
{
	static const char *const schemes[] = {"postgresql://", "postgres://"};

	for (size_t i = 0; i < sizeof(schemes) / sizeof(schemes[0]); i++)
		if (strncasecmp(text, schemes[i], strlen(schemes[i])) == 0)
			return strlen(schemes[i]);
	return 0;
}

static void
scan_uri(Scanner *scanner)
{
	size_t length;

	take(scanner, uri_scheme_length(scanner->next), true);
	length = strcspn(scanner->next, ";");
	while (length > 0 && strchr(SPACES, scanner->next[length - 1]) != NULL)
		length--;
	take(scanner, length, false);
}

/* Like the other checks below, returns what is wrong, or NULL. */
static const char *
scan_pairs(Scanner *scanner)
{
	for (;;)
	{
		size_t gap = strspn(scanner->next, SPACES);

		if (scanner->next[gap] == ';' || scanner->next[gap] == '\0')
			return NULL;

		take(scanner, gap, false);
		take(scanner, strcspn(scanner->next, "=;" SPACES), true);
		take(scanner, strspn(scanner->next, SPACES), false);
		if (*scanner->next != '=')
			return "is neither keyword=value pairs nor a postgresql:// URI";
		take(scanner, 1 + strspn(scanner->next + 1, SPACES), false);

		if (*scanner->next != '\'')
		{
			take_value(scanner, ";" SPACES);
			continue;
		}
		take(scanner, 1, false);
		take_value(scanner, "'");
		if (*scanner->next != '\'')
			return "has an unterminated quoted value";
		take(scanner, 1, false);
	}
}

static const char *
option(const PQconninfoOption *options, const char *keyword)
{
	for (; options->keyword != NULL; options++)
		if (options->val != NULL && strcmp(options->keyword, keyword) == 0)
			return options->val;
	return "";
}

static int
count_items(const char *items)
{
	int count = items[0] != '\0';

	for (; *items != '\0'; items++)
		count += *items == ',';
	return count;
}

/* From a value such as host=a,b; a lone item serves for all. */
static void
copy_item(const char *items, int position, char item[IDGEN_CONNINFO_SIZE])
{
	size_t length;

	for (; position > 0 && strchr(items, ',') != NULL; position--)
		items = strchr(items, ',') + 1;
	items += strspn(items, SPACES);
	length = strcspn(items, ",");
	while (length > 0 && strchr(SPACES, items[length - 1]) != NULL)
		length--;
	snprintf(item, IDGEN_CONNINFO_SIZE, "%.*s", (int) length, items);
}

void
idgen_list_host(const PQconninfoOption *options, int position, IdgenHost *host)
{
	copy_item(option(options, "host"), position, host->name);
	copy_item(option(options, "hostaddr"), position, host->address);
	copy_item(option(options, "port"), position, host->port);
}

/* An empty text reads as 0; anything but a number up to "high", as -1. */
static int
small_number(const char *text, int high)
{
	char *end;
	long number = strtol(text, &end, 10);

	return *end == '\0' && number >= 0 && number <= high ? (int) number : -1;
}

static const char *
check_hosts(IdgenListEntry *entry, const PQconninfoOption *options)
{
	int hosts = count_items(option(options, "host"));
	int addresses = count_items(option(options, "hostaddr"));
	int ports = count_items(option(options, "port"));

	entry->host_count = hosts > 0 ? hosts : addresses > 0 ? addresses : 1;
	if (entry->host_count > IDGEN_MAX_HOSTS)
		return "has more than 16 hosts";
	if ((addresses > 0 && addresses != entry->host_count) ||
		(ports > 1 && ports != entry->host_count))
		return "has different numbers of hosts, addresses and ports";

	for (int i = 0; i < ports; i++)
	{
		char port[IDGEN_CONNINFO_SIZE];

		copy_item(option(options, "port"), i, port);
		if (port[0] != '\0' && small_number(port, 65535) < 1)
			return "has a port that is not a number from 1 to 65535";
	}
	return NULL;
}

static const char *
check_options(IdgenListEntry *entry, const PQconninfoOption *options)
{
	const char *host = option(options, "host");
	const char *database = option(options, "dbname");

	/* In both cases part of a password would end up in the entry's name. */
	if (uri_scheme_length(entry->conninfo) > 0 &&
		(strchr(host, '@') != NULL || strchr(database, '@') != NULL))
		return "has an \"@\" or \"/\" in its password that is not percent-encoded";
	if (strstr(database, "://") != NULL || strchr(database, '=') != NULL ||
		strstr(host, "://") != NULL || strchr(host, '=') != NULL)
		return "has a connection string where its host or dbname should be";

	entry->connect_timeout_s =
		small_number(option(options, "connect_timeout"), MAX_CONNECT_TIMEOUT_S);
	if (entry->connect_timeout_s < 0)
		return "has a connect_timeout that is not a number from 0 to 60";

	for (const PQconninfoOption *o = options; o->keyword != NULL; o++)
		if (o->val != NULL &&
			(o->dispchar[0] == '*' || strncmp(o->keyword, "scram_", 6) == 0))
			entry->has_secret = true;

	return check_hosts(entry, options);
}

/* host:port/database, as far as the entry gives them */
static void
name_entry(IdgenListEntry *entry, const PQconninfoOption *options)
{
	const char *host = option(options, "host");
	const char *port = option(options, "port");
	const char *database = option(options, "dbname");

	if (host[0] == '\0')
		host = option(options, "hostaddr");
	if (host[0] == '\0')
		host = option(options, "service");
	if (port[strspn(port, ",")] == '\0')
		port = "";
	idgen_format_line(entry->name, sizeof(entry->name), "%s%s%s%s%s",
					  host[0] != '\0' ? host : "[local]",
					  port[0] != '\0' ? ":" : "", port,
					  database[0] != '\0' ? "/" : "", database);
}

static const char *
parse_entry(IdgenListEntry *entry, const char **text)
{
	Scanner scanner = {.next = *text, .conninfo = entry->conninfo};
	bool is_uri = uri_scheme_length(*text) > 0;
	const char *fault = NULL;
	PQconninfoOption *options;

	if (is_uri)
		scan_uri(&scanner);
	else
		fault = scan_pairs(&scanner);
	*text = scanner.next;
	if (fault != NULL)
		return fault;
	if (scanner.length >= IDGEN_CONNINFO_SIZE)
		return "is longer than 1023 bytes";

	options = PQconninfoParse(entry->conninfo, NULL);
	if (options == NULL)
		return is_uri ? "is a malformed URI, or has an unknown parameter"
					  : "has a keyword that libpq does not know";
	fault = check_options(entry, options);
	name_entry(entry, options);
	PQconninfoFree(options);
	return fault;
}

bool
idgen_list_parse(IdgenRegistryList *list, const char *text, char *error,
				 size_t error_size)
{
	bool blank = text[strspn(text, SPACES)] == '\0';

	memset(list, 0, sizeof(*list));
	while (*(text += strspn(text, ";" SPACES)) != '\0')
	{
		const char *fault = "is past the limit of 8 registries";

		if (list->count < IDGEN_MAX_REGISTRIES)
			fault = parse_entry(&list->entries[list->count], &text);
		if (fault != NULL)
		{
			snprintf(error, error_size, "entry %d of the registry list %s",
					 list->count + 1, fault);
			list->count = 0;
			return false;
		}
		list->count++;
	}

	if (list->count == 0 && !blank)
		snprintf(error, error_size, "the registry list has only separators");
	return list->count > 0 || blank;
}
