/* Names for addresses in user processes. */
#include "symbols/symbolize.h"

#include <elf.h>
#include <sys/auxv.h>
#include <time.h>

#include "base/hash.h"
#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/elf_file.h"
#include "symbols/perf_map.h"
#include "symbols/procmaps.h"
#include "symbols/rooted.h"

/* A broken stack is full of addresses that no snapshot will cover, so retries are spaced out. */
#define RETRY_NS 20000000

struct region {
	uint64_t from, to, offset;
	const char *name;
	struct elf_file *file; /* NULL for generated code, and for a file that cannot be read */
};

struct process {
	VEC(struct region) regions; /* on the heap */
	const char *root;
	struct perf_map perf_map;
	uint64_t missed_at; /* when a snapshot last failed to cover the address that prompted it */
};

struct symbolizer {
	struct arena arena;
	const char *debug_dirs;
	bool demangles;
	struct hash processes; /* by pid */
	struct hash files;     /* by device and inode */
	struct hash paths;     /* the keys are the names of regions */
	struct hash readable;  /* by the address of a symbol's name */
};

struct symbolizer *symbolizer_new(const char *debug_dirs, bool demangles)
{
	struct symbolizer *symbolizer = xzalloc(sizeof(*symbolizer));

	symbolizer->debug_dirs = debug_dirs ? arena_strdup(&symbolizer->arena, debug_dirs) : NULL;
	symbolizer->demangles = demangles;
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	hash_each(entry, &symbolizer->processes)
		vec_free(&((struct process *)entry->value)->regions);
	hash_each(entry, &symbolizer->files)
		elf_file_close(entry->value);
	hash_free(&symbolizer->processes);
	hash_free(&symbolizer->files);
	hash_free(&symbolizer->paths);
	hash_free(&symbolizer->readable);
	arena_free(&symbolizer->arena);
	free(symbolizer);
}

/* Every 64-bit process has the same vDSO as etr. Its section headers end it. */
static struct elf_file *open_vdso(void)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	const char *why;

	if (!header)
		return NULL;
	return elf_file_from_memory(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr),
				    &why);
}

/* Files are opened while the process lives, since its root and its deleted files go with it. */
static struct elf_file *file_of(struct symbolizer *symbolizer, struct arena *scratch, pid_t pid,
				const char *root, const struct mapping *mapping)
{
	uint64_t key[] = { mapping->device, mapping->inode };
	struct elf_search search = { root, symbolizer->debug_dirs };
	const char *why;

	if (!mapping->inode && !text_is(mapping->name, "[vdso]"))
		return NULL;

	void **file = hash_slot(&symbolizer->files, key, sizeof(key));

	if (!*file && mapping->inode)
		*file = elf_file_open(procmaps_path(scratch, pid, root, mapping), search, &why);
	else if (!*file)
		*file = open_vdso();
	return *file;
}

static const char *intern(struct symbolizer *symbolizer, const char *text)
{
	void **copy = hash_slot_text(&symbolizer->paths, text);

	if (!*copy)
		*copy = arena_strdup(&symbolizer->arena, text);
	return *copy;
}

static struct process *process_of(struct symbolizer *symbolizer, pid_t pid)
{
	void **slot = hash_slot(&symbolizer->processes, &pid, sizeof(pid));

	if (!*slot) {
		struct process *process = arena_new(&symbolizer->arena, struct process);

		process->root = rooted_root_of(&symbolizer->arena, pid);
		perf_map_init(&process->perf_map, &symbolizer->arena, pid, process->root);
		*slot = process;
	}
	return *slot;
}

void symbolizer_snapshot(struct symbolizer *symbolizer, pid_t pid)
{
	struct process *process = process_of(symbolizer, pid);
	struct mappings mappings = { 0 };
	struct arena scratch = { 0 };

	if (!procmaps_read(&scratch, pid, &mappings) && mappings.all.n) {
		const char *root = intern(symbolizer, rooted_root_of(&scratch, pid));

		if (!text_is(root, process->root))
			perf_map_init(&process->perf_map, &symbolizer->arena, pid, root);
		process->root = root;
		process->regions.n = 0;
		vec_each(mapping, &mappings.all)
			vec_push(&process->regions,
				 { mapping->from, mapping->to, mapping->offset,
				   intern(symbolizer, mapping->name),
				   file_of(symbolizer, &scratch, pid, root, mapping) });
		perf_map_update(&process->perf_map, &symbolizer->arena);
	}
	arena_free(&scratch);
}

static const struct region *region_at(const struct process *process, uint64_t address)
{
	vec_each(region, &process->regions)
		if (address >= region->from && address < region->to)
			return region;
	return NULL;
}

static const struct region *find_region(struct symbolizer *symbolizer, pid_t pid, uint64_t address)
{
	struct process *process = process_of(symbolizer, pid);
	const struct region *region = region_at(process, address);
	struct timespec time;

	if (region)
		return region;
	clock_gettime(CLOCK_MONOTONIC, &time);

	uint64_t now = time.tv_sec * 1000000000ULL + time.tv_nsec;

	if (now - process->missed_at < RETRY_NS)
		return NULL;
	symbolizer_snapshot(symbolizer, pid);
	region = region_at(process, address);
	if (!region)
		process->missed_at = now;
	return region;
}

static const char *readable(struct symbolizer *symbolizer, const char *symbol)
{
	if (!symbolizer->demangles)
		return symbol;

	void **name = hash_slot(&symbolizer->readable, (const void *)&symbol, sizeof(symbol));

	if (!*name)
		*name = (void *)demangle_or_keep(&symbolizer->arena, symbol);
	return *name;
}

static void name_in_file(struct symbolizer *symbolizer, struct elf_file *file,
			 struct user_name *name)
{
	const struct elf_function *function;
	struct elf_range range;
	uint64_t address;

	name->build_id = elf_file_facts(file)->build_id;
	if (elf_file_address(file, name->file_offset, &address) &&
	    (function = elf_file_function_at(file, address, &range))) {
		name->symbol = readable(symbolizer, function->name);
		name->offset = address - range.from;
	}
}

struct user_name symbolizer_find(struct symbolizer *symbolizer, pid_t pid, uint64_t address)
{
	const struct region *region = find_region(symbolizer, pid, address);
	struct perf_map *map = &process_of(symbolizer, pid)->perf_map;
	struct user_name name = { 0 };

	if (region && *region->name) {
		name.file = region->name;
		name.file_offset = address - region->from + region->offset;
	}
	if (region && region->file) {
		name_in_file(symbolizer, region->file, &name);
		return name;
	}
	perf_map_update(map, &symbolizer->arena);

	const struct perf_map_entry *entry = perf_map_find(map, address);

	if (entry) {
		name.symbol = entry->name;
		name.offset = address - entry->address;
		name.file = name.file ? name.file : map->path;
	}
	return name;
}
