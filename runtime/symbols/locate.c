/* Finding programs and libraries by name. */
#include "symbols/locate.h"

#include <ctype.h>
#include <dirent.h>
#include <unistd.h>

#include "base/text.h"
#include "symbols/rooted.h"

#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define SYSTEM_LIBRARIES                                                                   \
	"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib:" \
	"/usr/local/lib"

/* The layout of /etc/ld.so.cache. Strings are given by their offset from the header. */
struct cache_header {
	char magic[sizeof(CACHE_MAGIC) - 1];
	uint32_t count;
	uint32_t unused[6];
};

struct cache_entry {
	uint32_t flags, name, path, unused;
	uint64_t hardware;
};

enum {
	CACHE_X86_64_LIBRARY = 0x303
};

void locator_free(struct locator *locator)
{
	strbuf_free(&locator->cache);
}

bool library_name_matches(const char *wanted, const char *file_name)
{
	if (!text_starts(file_name, wanted))
		return false;

	const char *rest = file_name + strlen(wanted);

	if (!*rest || strstr(wanted, ".so"))
		return !*rest || *rest == '.';
	/* `libc-2.31.so` */
	if (*rest == '-' && isdigit((unsigned char)rest[1]))
		return text_is(rest + 1 + strspn(rest + 1, "0123456789."), "so");
	return text_is(rest, ".so") || text_starts(rest, ".so.");
}

static mode_t mode_of(struct locator *locator, const char *path)
{
	struct stat status;

	return stat(rooted_path(locator->arena, locator->root, path), &status) ? 0 : status.st_mode;
}

const char *locate_command(struct locator *locator, const char *name)
{
	const char *dirs = getenv("PATH");

	if (!dirs)
		dirs = "/usr/local/bin:/usr/bin:/bin";
	for (const char *dir; (dir = path_list_next(locator->arena, &dirs));) {
		const char *path = arena_format(locator->arena, "%s/%s", dir, name);
		mode_t mode = mode_of(locator, path);

		if (S_ISREG(mode) && (mode & 0111))
			return path;
	}
	return NULL;
}

/* A `libc.so` is often a linker script, and a folder may hold 32-bit libraries. */
static bool is_loadable(struct locator *locator, const char *path)
{
	const char *why;
	struct elf_file *file = elf_file_open(rooted_path(locator->arena, locator->root, path),
					      (struct elf_search){ 0 }, &why);

	elf_file_close(file);
	return !why;
}

static const char *search_dir(struct locator *locator, const char *dir, const char *name)
{
	const char *best = arena_format(locator->arena, "%s/%s", dir, name);

	if (strstr(name, ".so") && is_loadable(locator, best))
		return best;
	if (strstr(name, ".so."))
		return NULL;

	DIR *stream = opendir(rooted_path(locator->arena, locator->root, dir));

	if (!stream)
		return NULL;
	best = NULL;
	for (const struct dirent *entry; (entry = readdir(stream));) {
		if (!library_name_matches(name, entry->d_name))
			continue;

		const char *path = arena_format(locator->arena, "%s/%s", dir, entry->d_name);

		if ((!best || strverscmp(path, best) > 0) && is_loadable(locator, path))
			best = path;
	}
	closedir(stream);
	return best;
}

static const char *search_dirs(struct locator *locator, const char *dirs, const char *name,
			       const struct elf_file *user)
{
	static const char *const origins[] = { "$ORIGIN", "${ORIGIN}" };
	const char *found = NULL;

	for (const char *dir; !found && (dir = path_list_next(locator->arena, &dirs));) {
		for (size_t i = 0; user && i < ARRAY_SIZE(origins); i++)
			if (text_starts(dir, origins[i]))
				dir = arena_format(locator->arena, "%s%s",
						   rooted_home(locator->arena, locator->root,
							       elf_file_facts(user)->path),
						   dir + strlen(origins[i]));
		found = search_dir(locator, dir, name);
	}
	return found;
}

/* A file of /proc has no size, and reading one can block or have effects. */
static void read_cache(struct locator *locator)
{
	struct stat status;
	int fd = rooted_open(rooted_path(locator->arena, locator->root, "/etc/ld.so.cache"), true,
			     &status);

	locator->has_read_cache = true;
	if (fd < 0)
		return;
	if (status.st_size)
		strbuf_read_fd(&locator->cache, fd, 64 << 20);
	close(fd);
}

static const char *search_cache(struct locator *locator, const char *name)
{
	struct strbuf *cache = &locator->cache;
	struct cache_header header;
	struct cache_entry entry;

	if (!locator->has_read_cache)
		read_cache(locator);

	/* A table in an older format may come first. */
	const char *text = strbuf_text(cache);
	const char *start = memmem(text, cache->len, CACHE_MAGIC, strlen(CACHE_MAGIC));
	size_t size = start ? cache->len - (start - text) : 0;

	if (size < sizeof(header))
		return NULL;
	memcpy(&header, start, sizeof(header));
	for (size_t i = 0; i < MIN(header.count, (size - sizeof(header)) / sizeof(entry)); i++) {
		memcpy(&entry, start + sizeof(header) + i * sizeof(entry), sizeof(entry));
		if (entry.flags == CACHE_X86_64_LIBRARY && !entry.hardware && entry.name < size &&
		    entry.path < size && library_name_matches(name, start + entry.name))
			return arena_strdup(locator->arena, start + entry.path);
	}
	return NULL;
}

const char *locate_library(struct locator *locator, const char *name, const struct elf_file *user)
{
	const char *path = NULL;

	if (strchr(name, '/'))
		return name;
	if (!locator->root || !*locator->root)
		path = search_dirs(locator, getenv("LD_LIBRARY_PATH"), name, user);
	if (!path && user)
		path = search_dirs(locator, elf_file_facts(user)->runpath, name, user);
	if (!path)
		path = search_cache(locator, name);
	return path ? path : search_dirs(locator, SYSTEM_LIBRARIES, name, NULL);
}
