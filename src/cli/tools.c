/*
 * What etr says of a tool comes from the comment that opens it:
 *
 *	// NAME: one line
 *	//
 *	// Usage: etr NAME [options] WORD [OPTIONAL]
 *	//
 *	// Any paragraphs, of which one may begin with `Needs`.
 */
#include "cli/tools.h"

#include "base/text.h"
#include "cli/script.h"
#include "lang/bundle.h"

/* The opening comment without its slashes. */
static const char *header_of(struct arena *arena, const struct source *tool)
{
	char *header = arena_alloc(arena, tool->len + 1), *out = header;
	const char *line = strchr(tool->text, '\n') + 1;

	while (text_starts(line, "//")) {
		line += text_starts(line, "// ") ? 3 : 2;

		size_t len = strcspn(line, "\n") + 1;

		out = mempcpy(out, line, len);
		line += len;
	}
	return header;
}

/* The paragraph that begins with @opening, as one line and without that opening; or NULL. */
static char *paragraph(struct arena *arena, const struct source *tool, const char *opening)
{
	const char *header = arena_format(arena, "\n\n%s\n", header_of(arena, tool));
	const char *start = strstr(header, arena_format(arena, "\n\n%s", opening));

	if (!start)
		return NULL;
	start += strlen("\n\n") + strlen(opening);

	char *text = arena_strndup(arena, start, strstr(start, "\n\n") - start);

	for (char *end = text; (end = strchr(end, '\n'));)
		*end = ' ';
	return text;
}

static void list_tools(void)
{
	struct arena arena = { 0 };

	for (const struct source *tool = bundled_tools; tool->name; tool++)
		printf("%-15s %s\n", tool->name,
		       paragraph(&arena, tool, arena_format(&arena, "%s: ", tool->name)));
	arena_free(&arena);
}

int tools_show(const char *name)
{
	if (!name) {
		list_tools();
		return STATUS_OK;
	}

	bool is_library = text_starts(name, "lib/");
	const struct source *script = is_library ? bundle_find(bundled_libraries, name + 4)
						 : bundle_find(bundled_tools, name);
	const char *near = bundle_nearest(bundled_tools, name);

	if (script)
		fputs(script->text, stdout);
	else if (is_library)
		log_error("there is no library %s; etr-tools(7) lists them", name + 4);
	else if (near)
		log_error("there is no tool %s; did you mean %s?", name, near);
	else
		log_error("there is no tool %s; `etr tools` lists them", name);
	return script ? STATUS_OK : STATUS_FAILED;
}

/* A word that a tool ignored would pass for one that it obeyed. */
static bool check_words(struct options *options)
{
	const struct compile_options *compile = &options->compile;
	const char *usage = paragraph(&options->arena, compile->tool, "Usage: ");
	char *rest = arena_strdup(&options->arena, strchr(usage, ']') + 1);
	size_t given = compile->positional.n, wanted = 0;

	for (const char *word; (word = strsep(&rest, " "));) {
		if (*word && wanted++ >= given && *word != '[') {
			log_error("%s needs %s; usage: %s", compile->tool->name, word, usage);
			return false;
		}
	}
	if (given > wanted)
		log_error("%s has no use for `%s`; usage: %s", compile->tool->name,
			  compile->positional.v[wanted], usage);
	return given <= wanted;
}

static int show_help(struct options *options)
{
	fputs(header_of(&options->arena, options->compile.tool), stdout);
	options->compile.named.n = 0;
	arena_push(&options->arena, &options->compile.named, "--help");

	int status = script_run(options);

	printf("\netr's own options apply too, such as -p PID, -c 'CMD' and --duration TIME.\n"
	       "`etr tools %s` prints the script.\n",
	       options->compile.tool->name);
	return status;
}

int tools_run(struct options *options)
{
	const struct source *tool = options->compile.tool;
	bool wants_help = options->mode == MODE_HELP;

	vec_each(word, &options->compile.named)
		wants_help |= text_is(*word, "--help");
	if (wants_help)
		return show_help(options);
	if (!check_words(options))
		return STATUS_FAILED;

	int status = script_run(options);
	const char *needs = paragraph(&options->arena, tool, "Needs ");

	if (status == STATUS_NOT_ATTACHED && needs)
		log_error("%s needs %s", tool->name, needs);
	return status;
}
