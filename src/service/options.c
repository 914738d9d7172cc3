/*
 * options.c
 *		Flags, and the environment variables that can replace them.
 */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "service/query.h"
#include "service/service.h"

#define DEFAULT_LISTEN "127.0.0.1:7464"
#define EXIT_USAGE 2

typedef enum Flag
{
	FLAG_REGISTRY,
	FLAG_LISTEN,
	FLAG_SEQUENCE_BITS,
	FLAG_MAX_CLOCK_WAIT,
	FLAG_MAX_CLOCK_LEAD,
	FLAG_MAX_CONNECTIONS,
	FLAG_IDLE_TIMEOUT,
	FLAG_HELP,
	FLAG_VERSION
} Flag;

static const struct option flags[] = {
	{"registry", required_argument, NULL, FLAG_REGISTRY},
	{"listen", required_argument, NULL, FLAG_LISTEN},
	{"sequence-bits", required_argument, NULL, FLAG_SEQUENCE_BITS},
	{"max-clock-wait", required_argument, NULL, FLAG_MAX_CLOCK_WAIT},
	{"max-clock-lead", required_argument, NULL, FLAG_MAX_CLOCK_LEAD},
	{"max-connections", required_argument, NULL, FLAG_MAX_CONNECTIONS},
	{"idle-timeout", required_argument, NULL, FLAG_IDLE_TIMEOUT},
	{"help", no_argument, NULL, FLAG_HELP},
	{"version", no_argument, NULL, FLAG_VERSION},
	{0},
};

static const char *const variables[FLAG_HELP] = {
	"IDGEND_REGISTRY",		 "IDGEND_LISTEN",		  "IDGEND_SEQUENCE_BITS",
	"IDGEND_MAX_CLOCK_WAIT", "IDGEND_MAX_CLOCK_LEAD", "IDGEND_MAX_CONNECTIONS",
	"IDGEND_IDLE_TIMEOUT",
};

static const char usage[] =
	"idgend serves 64-bit, time-ordered, fleet-wide unique IDs over HTTP.\n"
	"\n"
	"Usage: idgend --registry LIST [OPTION]...\n"
	"\n"
	"  --registry LIST        libpq connection strings separated by \";\", nearest first\n"
	"  --listen ADDRESS       HOST:PORT or unix:PATH; up to 8, repeated or separated\n"
	"                         by commas (default " DEFAULT_LISTEN ")\n"
	"  --sequence-bits N      must be the registry's, 8 to 16 (default 12)\n"
	"  --max-clock-wait MS    wait out a clock step back of up to MS (default 10)\n"
	"  --max-clock-lead MS    how far IDs may run ahead of a clock that stepped back,\n"
	"                         up to 3600000 (default 5000)\n"
	"  --max-connections N    further ones get 503 (default 1000)\n"
	"  --idle-timeout S       closes a connection that completes no request for this\n"
	"                         long (default 75)\n"
	"  --help, --version\n"
	"\n"
	"Each can also be set in the environment, as IDGEND_REGISTRY, IDGEND_LISTEN and so on.\n"
	"There is no authentication and no TLS: listen on loopback, or behind a proxy.\n";

static _Noreturn void
reject(const char *reason)
{
	log_line("error", "%s; see idgend --help", reason);
	exit(EXIT_USAGE);
}

static char *
copy(const char *text, size_t length)
{
	char *result = strndup(text, length);

	if (result == NULL)
		reject("out of memory");
	return result;
}

static int
number_flag(Flag flag, const char *text, int low, int high)
{
	char reason[128];
	int64_t value;

	if (parse_number(text, high, &value) && value >= low)
		return (int) value;
	snprintf(reason, sizeof(reason), "--%s (%s) must be a number from %d to %d",
			 flags[flag].name, variables[flag], low, high);
	reject(reason);
}

static void
add_addresses(Options *options, const char *list)
{
	while (*(list += strspn(list, ", ")) != '\0')
	{
		size_t length = strcspn(list, ",");

		if (options->listen_count == MAX_LISTENERS)
			reject("--listen takes at most 8 addresses");
		while (list[length - 1] == ' ')
			length--;
		options->listen[options->listen_count++] = copy(list, length);
		list += length;
	}
}

static void
apply(Options *options, Flag flag, char *value)
{
	switch (flag)
	{
		case FLAG_REGISTRY:
			if (options->registries != NULL)
				reject("give --registry once, with \";\" between registries");
			options->registries = copy(value, strlen(value));

			/* Other users can read a command line, passwords and all. */
			memset(value, '-', strlen(value));
			break;
		case FLAG_LISTEN:
			add_addresses(options, value);
			break;
		case FLAG_SEQUENCE_BITS:
			options->generator.sequence_bits = number_flag(
				flag, value, IDGEN_MIN_SEQUENCE_BITS, IDGEN_MAX_SEQUENCE_BITS);
			break;
		case FLAG_MAX_CLOCK_WAIT:
			/* Every other request waits too, so keep it short. */
			options->generator.max_clock_wait_ms =
				number_flag(flag, value, 0, 100);
			break;
		case FLAG_MAX_CLOCK_LEAD:
			options->generator.max_clock_lead_ms =
				number_flag(flag, value, 0, IDGEN_MAX_CLOCK_LEAD_MS);
			break;
		case FLAG_MAX_CONNECTIONS:
			options->max_connections = number_flag(flag, value, 1, 100000);
			break;
		case FLAG_IDLE_TIMEOUT:
			options->idle_timeout_s = number_flag(flag, value, 1, 86400);
			break;
		case FLAG_HELP:
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		case FLAG_VERSION:
			printf("idgend %s\n", idgen_version());
			exit(EXIT_SUCCESS);
	}
}

/* Exits, naming a bad flag but not its value, which may be secret. */
static _Noreturn void
reject_flag(const char *word, bool lacks_value)
{
	char reason[128];

	snprintf(reason, sizeof(reason), "%.*s %s", (int) strcspn(word, "= "),
			 word[0] == '-' && word[1] == '-' ? word : "",
			 lacks_value ? "needs a value" : "is not a flag of this program");
	reject(word[0] == '-' && word[1] == '-' ? reason
											: "flags start with \"--\"");
}

/* Reads flags and variables.  Exits on an error, --help or --version. */
void
read_options(Options *options, int argc, char **argv)
{
	bool given[FLAG_VERSION + 1] = {0};
	int flag;

	*options = (Options){.max_connections = 1000,
						 .idle_timeout_s = 75,
						 .generator = IDGEN_OPTIONS_INIT};

	while ((flag = getopt_long(argc, argv, ":", flags, NULL)) != -1)
	{
		if (flag == '?' || flag == ':')
			reject_flag(argv[optind - 1], flag == ':');
		apply(options, (Flag) flag, optarg);
		given[flag] = true;
	}
	if (optind < argc)
		reject("unexpected argument (a registry list needs quotes)");

	for (flag = 0; flag < FLAG_HELP; flag++)
	{
		char *value = getenv(variables[flag]);

		if (!given[flag] && value != NULL && value[0] != '\0')
			apply(options, (Flag) flag, value);
	}
	if (options->registries == NULL)
		reject("--registry or IDGEND_REGISTRY is required");
	if (options->listen_count == 0)
		add_addresses(options, DEFAULT_LISTEN);
}

void
free_options(Options *options)
{
	free(options->registries);
	for (int i = 0; i < options->listen_count; i++)
		free(options->listen[i]);
}
