/* How an attach point that is half typed may go on, one part at a time. */
#include "driver/compile.h"

#include <glob.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "providers/table.h"

struct completion {
	struct arena arena;
	const struct word_sink *sink;
	const char *typed;
	size_t provider_len; /* in @typed, with its colon */
	struct hash offered;
};

/* The length of the first part with its colon, where `::` separates nothing. */
static size_t part_length(const char *text)
{
	size_t len = 0;

	while (text[len] && (text[len] != ':' || text[len + 1] == ':'))
		len += text[len] == ':' ? 2 : 1;
	return len + (text[len] == ':');
}

/* @rest follows the provider's name, which is kept as it was typed. */
static void offer(struct completion *c, const char *rest)
{
	const char *word = arena_format(&c->arena, "%.*s%s", (int)c->provider_len, c->typed, rest);
	size_t known = strlen(c->typed), len = 0;

	if (!text_starts(word, c->typed))
		return;
	while (len <= known && word[len])
		len += part_length(word + len);
	word = arena_strndup(&c->arena, word, len);

	void **offered = hash_slot_text(&c->offered, word);

	if (!*offered)
		c->sink->add(c->sink->context, word, "");
	*offered = c;
}

/* A listing has what people seldom type: the kernel's module, and `cpp:"f(int)"` for a C++ name. */
static void offer_listed(void *context, const char *probe, const char *help)
{
	struct completion *c = context;
	const char *rest = probe + part_length(probe), *cpp = strstr(rest, ":cpp:\"");

	(void)help;
	if (cpp) {
		const char *name = cpp + strlen(":cpp:\"");

		rest = arena_format(&c->arena, "%.*s:%.*s", (int)(cpp - rest), rest,
				    (int)strcspn(name, "(<\" "), name);
	}
	offer(c, rest + (text_starts(rest, "vmlinux:") ? strlen("vmlinux:") : 0));
}

static void offer_programs(struct completion *c, const char *start)
{
	glob_t found;

	if (glob(arena_format(&c->arena, "%s*", start), GLOB_MARK, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++) {
			const char *path = found.gl_pathv[i];

			if (text_ends(path, "/"))
				offer(c, path);
			else if (access(path, X_OK) == 0 || strstr(path, ".so"))
				offer(c, arena_format(&c->arena, "%s:", path));
		}
	globfree(&found);
}

static void offer_providers(struct completion *c)
{
	for (const struct provider *const *each = providers; *each; each++)
		offer(c, (*each)->flags & PROVIDER_SPECIAL
				 ? (*each)->aliases[0]
				 : arena_format(&c->arena, "%s:", (*each)->name));
}

static void offer_probes(struct completion *c, const struct provider *provider)
{
	const char *rest = c->typed + c->provider_len;
	int file_len = provider->flags & PROVIDER_USER ? (int)part_length(rest) : 0;
	struct compile_options options = { .sink = { offer_listed, c } };

	if ((provider->flags & PROVIDER_USER) && (!file_len || rest[file_len - 1] != ':'))
		offer_programs(c, rest);
	else if (file_len && strstr(rest, "::"))
		compile_list(&options, arena_format(&c->arena, "%s*", c->typed), false);
	else if (file_len || provider->list_all)
		compile_list(&options,
			     arena_format(&c->arena, "%s:%.*s%s", provider->name, file_len, rest,
					  file_len ? "*" : provider->list_all),
			     false);
}

void compile_complete(const char *typed, const struct word_sink *sink)
{
	struct completion c = { .sink = sink, .typed = typed };
	const char *colon = strchr(typed, ':');
	const struct provider *provider =
		colon ? provider_find(arena_strndup(&c.arena, typed, colon - typed)) : NULL;

	if (provider) {
		c.provider_len = colon + 1 - typed;
		offer_probes(&c, provider);
	} else {
		offer_providers(&c);
	}
	hash_free(&c.offered);
	arena_free(&c.arena);
}
