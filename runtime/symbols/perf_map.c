/* Reading a perf map as it grows. Each line is `ADDRESS SIZE name`, with the numbers in hex. */
#include "symbols/perf_map.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strbuf.h"
#include "symbols/rooted.h"

/* The id by which the process knows itself: the last of its NSpid line. */
static long innermost_pid(struct arena *arena, pid_t pid)
{
	struct strbuf status = { 0 };
	long inner = pid;

	strbuf_read_file(&status, arena_format(arena, "/proc/%d/status", pid), 1 << 20);

	char *at = strstr(strbuf_text(&status), "\nNSpid:");

	for (at = at ? at + strlen("\nNSpid:") : NULL; at && *at == '\t';)
		inner = strtol(at + 1, &at, 10);
	strbuf_free(&status);
	return inner;
}

void perf_map_init(struct perf_map *map, struct arena *arena, pid_t pid, const char *root)
{
	const char *path = arena_format(arena, "/tmp/perf-%ld.map", innermost_pid(arena, pid));

	*map = (struct perf_map){ .path = rooted_path(arena, root, path) };
}

static void add_line(struct perf_map *map, struct arena *arena, char *line)
{
	struct perf_map_entry entry = { .position = map->consumed };

	entry.address = strtoull(line, &line, 16);
	entry.size = strtoull(line, &line, 16);
	if (!entry.size || *line != ' ')
		return;
	entry.name = arena_strdup(arena, line + 1);
	map->largest = MAX(map->largest, entry.size);
	arena_push(arena, &map->entries, entry);
}

static int by_address(const void *left, const void *right)
{
	const struct perf_map_entry *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

void perf_map_update(struct perf_map *map, struct arena *arena)
{
	struct strbuf text = { 0 };
	struct stat status;

	/* Anyone can write to /tmp, so a link or a device there is not opened. */
	if (lstat(map->path, &status) || !S_ISREG(status.st_mode) ||
	    (uint64_t)status.st_size == map->consumed)
		return;
	if ((uint64_t)status.st_size < map->consumed)
		map->consumed = map->entries.n = 0;

	int fd = open(map->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		return;
	if (lseek(fd, (off_t)map->consumed, SEEK_SET) >= 0)
		strbuf_read_fd(&text, fd, 1 << 30);
	close(fd);
	/* A last line without its newline is still being written. */
	for (char *line = strbuf_text(&text), *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		add_line(map, arena, line);
		map->consumed += end + 1 - line;
	}
	strbuf_free(&text);
	vec_sort(&map->entries, by_address);
}

const struct perf_map_entry *perf_map_find(const struct perf_map *map, uint64_t address)
{
	const struct perf_map_entry *all = map->entries.v, *best = NULL;
	size_t after = 0;

	for (size_t high = map->entries.n; after < high;) {
		size_t middle = after + (high - after) / 2;

		if (all[middle].address <= address)
			after = middle + 1;
		else
			high = middle;
	}
	for (; after && address - all[after - 1].address < map->largest; after--) {
		const struct perf_map_entry *entry = &all[after - 1];

		if (address - entry->address < entry->size &&
		    (!best || entry->position > best->position))
			best = entry;
	}
	return best;
}
