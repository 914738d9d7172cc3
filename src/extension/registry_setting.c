/*
 * registry_setting.c
 *		The setting idgen.registry, and keeping its passwords to ourselves.
 *
 * pg_monitor can read even a superuser-only setting.  So the real list lives in
 * the setting's "extra", and its visible value is a copy without secrets.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "extension/compat.h"
#include "extension/settings.h"

#define SETTING_NAME "idgen.registry"
#define INVALID_VALUE "invalid value for parameter \"" SETTING_NAME "\""

const IdgenRegistrySetting *idgen_registry = NULL;

static char *visible_value = NULL;
static emit_log_hook_type previous_emit_log_hook = NULL;

/* Replace *value, if it holds or may hold a secret. */
static bool
hide_secrets(char **value, const IdgenRegistrySetting *setting)
{
	bool has_secret = setting->error[0] != '\0';
	StringInfoData text;
	char *hidden;

	for (int i = 0; i < setting->list.count; i++)
		has_secret |= setting->list.entries[i].has_secret;
	if (!has_secret)
		return true;

	initStringInfo(&text);
	if (setting->error[0] != '\0')
		appendStringInfo(&text, "<%s>", setting->error);
	for (int i = 0; i < setting->list.count; i++)
	{
		const IdgenListEntry *entry = &setting->list.entries[i];

		if (i > 0)
			appendStringInfoString(&text, "; ");
		if (entry->has_secret)
			appendStringInfo(&text, "<%s, with a password>", entry->name);
		else
			appendStringInfoString(&text, entry->conninfo);
	}
	hidden = guc_strdup(LOG, text.data);
	pfree(text.data);
	if (hidden == NULL)
		return false;

	guc_free(*value);
	*value = hidden;
	return true;
}

static bool
check_registry(char **value, void **extra, GucSource source)
{
	IdgenRegistrySetting *setting;

	/* What the leader sends is the visible value.  Keep the one inherited. */
	if (InitializingParallelWorker)
		return true;

	setting = guc_malloc(LOG, sizeof(*setting));
	if (setting == NULL)
		return false;
	setting->error[0] = '\0';

	if (!idgen_list_parse(&setting->list, *value, setting->error,
						  sizeof(setting->error)) &&
		/*
		 * Rejected at start, the value would give way to the default, and a
		 * member of a fleet would quietly use its embedded registry.  Keep the
		 * error instead, and refuse to make IDs.
		 */
		!process_shared_preload_libraries_in_progress)
	{
		GUC_check_errmsg(INVALID_VALUE ": %s", setting->error);
		GUC_check_errhint(
			"Give libpq connection strings, separated by semicolons.");
		guc_free(setting);
		return false;
	}

	*extra = setting;
	return hide_secrets(value, setting);
}

static void
assign_registry(const char *value, void *extra)
{
	static IdgenRegistrySetting current;

	if (extra != NULL)
		current = *(const IdgenRegistrySetting *) extra;
	idgen_registry = &current;
}

/* Does the message name the setting, in any case? */
static bool
names_setting(const char *message)
{
	for (; *message != '\0'; message++)
		if (pg_strncasecmp(message, SETTING_NAME, strlen(SETTING_NAME)) == 0)
			return true;
	return false;
}

/*
 * On a reload the server logs the file's own text of a changed setting, and
 * with a rejected ALTER SYSTEM it logs the statement.  The worker reports a new
 * list itself.
 */
static void
keep_secrets_from_log(ErrorData *error)
{
	if (error->message_id != NULL && error->message != NULL &&
		names_setting(error->message))
	{
		if (strcmp(error->message_id, "parameter \"%s\" changed to \"%s\"") ==
			0)
		{
			error->output_to_server = false;
			return;
		}
		if (strstr(error->message, INVALID_VALUE) != NULL)
			error->hide_stmt = true;
	}
	if (previous_emit_log_hook != NULL)
		previous_emit_log_hook(error);
}

void
idgen_define_registry_setting(void)
{
	DefineCustomStringVariable(
		SETTING_NAME, "Lists the shared registries to lease a worker ID from.",
		"libpq connection strings separated by semicolons, the nearest first. Empty means the embedded registry.",
		&visible_value, "", PGC_SIGHUP, GUC_SUPERUSER_ONLY, check_registry,
		assign_registry, NULL);

	previous_emit_log_hook = emit_log_hook;
	emit_log_hook = keep_secrets_from_log;
}
