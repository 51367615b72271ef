/* The printer's name hooks. */
#include "tracer/names.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "symbols/kallsyms.h"
#include "symbols/symbolize.h"
#include "tracer/opening.h"

/* A program maps most of its files as it starts, so the gaps begin short and grow. */
#define FIRST_GAP (MILLISECOND / 2)
#define LONGEST_GAP SECOND

#define KERNEL_HALF (0xffULL << 56)
#define LARGEST_FUNCTION (64 << 10)

/* Frames that exist in user space alone, as places in the file that has no number. */
#define INCOMPLETE_FRAME ETR_PLACED
#define FIRST_PAIR (ETR_PLACED + 1)

struct paired_frame {
	uint64_t address, place;
};

struct names {
	struct name_hooks hooks;
	const struct plan *plan;
	const struct stores *stores;
	int stack_store;
	uint64_t *frames;
	struct kallsyms *kernel;
	struct symbolizer *user; /* NULL if the plan holds no user address */
	struct news news;
	struct opening opening;
	int news_fd; /* negative if the programs give addresses, and never places */
	VEC(struct paired_frame) pairs;
	struct hash pair_numbers;
	/* Without places, these processes have their mappings read again and again. */
	VEC(pid_t) watched;
	uint64_t gap, due;
};

static void name_kernel_address(struct names *names, uint64_t address, struct address_name *out)
{
	const struct kernel_symbol *symbol;

	if (!names->kernel) {
		names->kernel = kallsyms_open();
		if (kallsyms_are_hidden(names->kernel))
			log_warning("the kernel hides its addresses, so they get no names; see "
				    "kernel.kptr_restrict");
	}
	symbol = kallsyms_at(names->kernel, address);
	if (symbol) {
		out->symbol = symbol->name;
		out->offset = address - symbol->address;
	}
}

static struct user_name name_place(struct names *names, uint64_t place, uint64_t *address)
{
	const struct numbered_file *file = news_file(&names->news, etr_place_file(place));
	uint64_t offset = etr_place_offset(place);
	struct user_name name = { 0 };

	if (!file)
		return name;
	*address = file->bias + offset;
	name = file->elf ? symbolizer_name(names->user, file->elf, offset, place & ETR_AFTER_CALL)
			 : symbolizer_find(names->user, (pid_t)file->pid, *address);
	name.file = file->name;
	return name;
}

static void name_address(void *context, uint32_t pid, uint64_t frame, struct address_name *out)
{
	struct names *names = context;
	struct user_name found = { 0 };
	struct paired_frame pair = { frame, frame };
	uint64_t address = frame;

	if (!pid || frame >= KERNEL_HALF) {
		name_kernel_address(names, frame, out);
		return;
	}
	if (frame == INCOMPLETE_FRAME) {
		*out = (struct address_name){ .symbol = "[incomplete]", .is_note = true };
		return;
	}
	if (frame - FIRST_PAIR < names->pairs.n)
		pair = names->pairs.v[frame - FIRST_PAIR];
	if (names->user && etr_is_place(pair.place))
		found = name_place(names, pair.place, &address);
	else if (names->user && pid != ETR_ANY_PROCESS)
		found = symbolizer_find(names->user, (pid_t)pid, pair.place);
	*out = (struct address_name){
		.symbol = found.symbol,
		.file = found.file,
		.build_id = found.build_id,
		.offset = found.offset,
		.file_offset = found.file_offset,
		.address = pair.address == frame ? address : pair.address,
	};
}

/* Makes one word of a frame that has both an address and a place. */
static uint64_t pair_up(struct names *names, struct paired_frame pair)
{
	void **known = hash_slot(&names->pair_numbers, &pair, sizeof(pair));

	if (!*known) {
		vec_push(&names->pairs, pair);
		*known = (void *)(uintptr_t)names->pairs.n;
	}
	return FIRST_PAIR + (uintptr_t)*known - 1;
}

static uint64_t frame_for(struct names *names, uint64_t id, uint64_t address, uint64_t place)
{
	if (!(id & ETR_WALK_PLACES))
		return address;
	return id & ETR_WALK_ADDRESSES ? pair_up(names, (struct paired_frame){ address, place })
				       : place;
}

/* A program's code and its trampoline have no name, or not for as long as their stacks last. */
static bool is_own_frame(struct names *names, uint64_t address)
{
	static const char *const prefixes[] = {
		"bpf_prog_",	"bpf_trampoline_", "bpf_trace_run",
		"__bpf_trace_", "__traceiter_",	   "bpf_get_stack"
	};
	struct address_name name = { 0 };

	name_kernel_address(names, address, &name);
	for (size_t i = 0; name.symbol && i < ARRAY_SIZE(prefixes); i++)
		if (text_starts(name.symbol, prefixes[i]))
			return true;
	return !kallsyms_are_hidden(names->kernel) &&
	       (!name.symbol || name.offset > LARGEST_FUNCTION);
}

static size_t skip_own_frames(struct names *names, size_t depth, const uint64_t **frames)
{
	size_t count = 0;

	*frames = names->frames;
	while (*frames < names->frames + ETR_OWN_FRAMES && **frames &&
	       is_own_frame(names, **frames))
		++*frames;
	while (count < depth && (*frames)[count])
		count++;
	return count;
}

static size_t read_stack(void *context, const struct etr_stack *stack, const uint64_t **frames)
{
	struct names *names = context;
	const struct walked_stack *walked;
	bool is_complete = false;
	size_t count = 0;

	if (names->stack_store < 0 || !stack->id)
		return 0;

	size_t room = names->plan->stores.v[names->stack_store].value_size / sizeof(uint64_t);
	size_t words = stack->id & ETR_WALK_ADDRESSES && stack->id & ETR_WALK_PLACES ? 2 : 1;

	if (!names->frames)
		names->frames = xcalloc(room + 1, sizeof(*names->frames));
	if (!(stack->id & ETR_WALK_COPIED)) {
		if (stores_lookup(names->stores, names->stack_store, &stack->id, names->frames) <
			    0 &&
		    stores_lookup(names->stores, plan_find_store(names->plan, "etr_spare_stacks"),
				  &stack->id, names->frames) < 0)
			return 0;
		if (stack->id & ETR_WALK_PAST_OWN)
			return skip_own_frames(names, MIN(stack->frames, room - ETR_OWN_FRAMES),
					       frames);
		for (; count < MIN(stack->frames, room / words); count++)
			names->frames[count] =
				frame_for(names, stack->id, names->frames[count * words],
					  names->frames[(count + 1) * words - 1]);
		is_complete = !(stack->id & ETR_WALK_INCOMPLETE);
	} else if ((walked = news_walked(&names->news, stack->id / (ETR_WALK_ID_BITS + 1)))) {
		for (; count < MIN(walked->frames.n, room); count++)
			names->frames[count] =
				frame_for(names, stack->id, walked->frames.v[count].address,
					  walked->frames.v[count].place);
		is_complete = walked->is_complete;
	}
	/* A raw stack is all numbers. */
	if (!is_complete && (stack->id & ETR_WALK_PLACES))
		names->frames[count++] = INCOMPLETE_FRAME;
	*frames = names->frames;
	return count;
}

static bool holds_user_address(const struct type *type)
{
	if (!type)
		return false;
	if (type->kind == TYPE_TUPLE || type->kind == TYPE_RECORD)
		vec_each(field, &type->fields)
			if (holds_user_address(field->type))
				return true;
	return type->kind == TYPE_USTACK || type->kind == TYPE_USYM;
}

static bool shows_user_addresses(const struct plan *plan)
{
	vec_each(map, &plan->maps)
		if (holds_user_address(map->key) || holds_user_address(map->value))
			return true;
	vec_each(action, &plan->actions)
		if (holds_user_address(action->args))
			return true;
	return false;
}

struct names *names_new(const struct plan *plan, const struct stores *stores,
			const char *debug_dirs)
{
	struct names *names = xzalloc(sizeof(*names));

	names->hooks = (struct name_hooks){
		.context = names,
		.name_address = name_address,
		.read_stack = read_stack,
	};
	names->plan = plan;
	names->stores = stores;
	names->stack_store = plan_find_store(plan, "etr_stacks");
	names->gap = FIRST_GAP;
	names->news.places = (struct places){ .plan = plan, .stores = stores };
	names->news_fd = news_open(&names->news);
	if (names->news_fd >= 0 || shows_user_addresses(plan))
		names->user = symbolizer_new(debug_dirs, plan->settings.cpp_demangle);
	names->news.places.symbolizer = names->user;
	return names;
}

void names_free(struct names *names)
{
	if (!names)
		return;
	opening_release(&names->opening);
	news_close(&names->news);
	vec_free(&names->pairs);
	hash_free(&names->pair_numbers);
	symbolizer_free(names->user);
	kallsyms_free(names->kernel);
	vec_free(&names->watched);
	free(names->frames);
	free(names);
}

const struct name_hooks *names_hooks(const struct names *names)
{
	return &names->hooks;
}

int names_fd(const struct names *names)
{
	return MAX(names->news_fd, -1);
}

void names_prepare(struct names *names, const pid_t *targets, size_t count)
{
	for (size_t i = 0; names->user && i < count; i++) {
		if (names->news_fd >= 0) {
			places_prepare_process(&names->news.places, targets[i]);
		} else {
			vec_push(&names->watched, targets[i]);
			symbolizer_snapshot(names->user, targets[i]);
		}
	}
	if (names->news_fd >= 0)
		places_prepare_probed(&names->news.places, count ? targets[0] : 0);
}

void names_begin(struct names *names, struct timeline_options *timeline)
{
	struct etr_walks *walks = stores_memory(names->stores, "etr_walks");

	if (!walks || names->news_fd < 0)
		return;
	walks->began = clock_now();
	names->opening.news = &names->news;
	timeline->calls_open = opening_calls;
	timeline->context = &names->opening;
}

uint64_t names_refresh(struct names *names)
{
	uint64_t now;

	news_read(&names->news);
	if (!names->watched.n)
		return UINT64_MAX;
	now = clock_now();
	if (now < names->due)
		return names->due - now;
	vec_each(pid, &names->watched)
		symbolizer_snapshot(names->user, *pid);
	names->gap = MIN(names->gap * 3 / 2, LONGEST_GAP);
	names->due = clock_now() + names->gap;
	return names->gap;
}
