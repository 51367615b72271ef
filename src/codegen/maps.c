/* A script's maps: their stores in the plan, and reading and writing them. */
#include "codegen/emit.h"

#include "lang/limits.h"

enum {
	/* The kernel allocates entries of up to 4 KiB on demand, its own header included. */
	ON_DEMAND_BYTES = 4096 - 128,
	PREALLOCATED_BYTES = 32 << 20,
	BRIEF_STRING_BYTES = 128,
};

static uint32_t value_size(const struct map *map)
{
	const struct aggregate *agg = &map->shape.agg;

	switch (agg->kind) {
	case AGG_NONE:
		return MAX(type_slot(map->shape.value), 8);
	case AGG_COUNT:
	case AGG_SUM:
		return 8;
	case AGG_HIST:
	case AGG_LHIST:
		return 8 * MIN(agg->buckets, ETR_PAGE_BUCKETS);
	default:
		return sizeof(struct etr_tally);
	}
}

static uint32_t entries_for_a_key(const struct aggregate *agg)
{
	if (agg->kind == AGG_TSERIES)
		return 2 * agg->buckets + 1;
	return MAX(ROUND_UP(agg->buckets, ETR_PAGE_BUCKETS) / ETR_PAGE_BUCKETS, 1);
}

void cg_allocate_hash(struct plan_store *store, bool size_was_chosen)
{
	uint32_t entry = store->key_size + store->value_size;

	if (entry <= ON_DEMAND_BYTES)
		store->flags |= BPF_F_NO_PREALLOC;
	else if (!size_was_chosen)
		store->max_entries = MIN(store->max_entries, MAX(PREALLOCATED_BYTES / entry, 64));
}

/*
 * A keyed map is shared by all CPUs unless it is declared otherwise: the kernel's supply of per-CPU
 * memory runs out in a burst of new keys, and updates would be dropped.
 */
static struct plan_store describe_store(struct codegen *cg, const struct map *map,
					const struct plan_map *planned)
{
	static const enum bpf_map_type types[2][2] = {
		{ BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_PERCPU_HASH },
		{ BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_LRU_PERCPU_HASH },
	};
	enum aggregation kind = planned->agg.kind;
	bool lru = map->lru && planned->key;
	bool percpu =
		kind && kind != AGG_TSERIES && !map->is_read && (map->percpu || !planned->key);
	uint64_t keys = map->capacity ? map->capacity : cg->plan->settings.max_map_keys;
	struct plan_store store = {
		.name = map->name,
		.type = types[lru][percpu],
		.key_size = planned->key_size + (planned->paged ? 8 : 0),
		.value_size = value_size(map),
		.max_entries = MIN((planned->key ? keys : 1) * entries_for_a_key(&planned->agg),
				   MAX(keys, 1 << 21)),
	};

	if (percpu && !planned->key && !planned->paged && !map->needs_keys &&
	    (kind == AGG_COUNT || planned->agg.buckets)) {
		store.type = BPF_MAP_TYPE_PERCPU_ARRAY;
		store.key_size = sizeof(uint32_t);
	}
	if (!lru && !percpu && (planned->key || kind == AGG_TSERIES))
		cg_allocate_hash(&store, map->capacity || keys != DEFAULT_MAP_KEYS);
	return store;
}

/* The last of the longest strings among the parts of @key; it has no type if there is none. */
static struct field longest_string(const struct type *key)
{
	struct field longest = { .type = key->kind == TYPE_STRING ? key : NULL };

	vec_each(part, &key->fields)
		if (key->kind == TYPE_TUPLE && part->type->kind == TYPE_STRING &&
		    (!longest.type || part->type->size >= longest.type->size))
			longest = *part;
	return longest;
}

/* Only where no probe would have to look in both kinds of store. */
static void plan_brief_stores(struct codegen *cg, const struct map *map, struct plan_map *planned)
{
	struct field text = longest_string(map->shape.key);
	struct plan_store store = cg->plan->stores.v[planned->stores[0]];

	if (!text.type || !planned->agg.kind || planned->agg.kind == AGG_TSERIES || map->is_read ||
	    map->needs_keys || map->capacity)
		return;

	uint32_t slot = type_slot(text.type), rest = store.key_size - text.offset - slot;

	/* What follows the string is moved up, and must not land on itself. */
	if (slot < 2 * BRIEF_STRING_BYTES || rest > slot - BRIEF_STRING_BYTES)
		return;
	planned->brief_at = text.offset + BRIEF_STRING_BYTES;
	store.key_size = planned->brief_at + rest;
	cg_allocate_hash(&store, cg->plan->settings.max_map_keys != DEFAULT_MAP_KEYS);
	for (int i = 0; i <= map->has_reset; i++) {
		planned->brief_stores[i] = cg->plan->stores.n;
		arena_push(cg->arena, &cg->plan->stores, store);
	}
}

static void plan_map(struct codegen *cg, struct map *map)
{
	struct plan *plan = cg->plan;
	bool is_scalar = map->shape.key->kind <= TYPE_VOID;

	/* Only absent probes, or the map itself, said what it holds. */
	if (map->shape.value->kind <= TYPE_VOID)
		map->shape.value = &type_int64;

	struct plan_map planned = {
		.name = map->name,
		.key = is_scalar ? NULL : map->shape.key,
		.value = map->shape.value,
		.agg = map->shape.agg,
		.key_size = is_scalar ? 8 : MAX(type_slot(map->shape.key), 8),
		.paged = entries_for_a_key(&map->shape.agg) > 1,
		.only_added_to = !map->shape.agg.kind && !map->is_assigned,
		.generation = map->has_reset ? (int)cg->generations++ : -1,
	};

	if (planned.agg.kind)
		planned.value = type_int(8, planned.value->is_signed);
	for (int i = 0; i <= map->has_reset; i++) {
		planned.stores[i] = plan->stores.n;
		arena_push(cg->arena, &plan->stores, describe_store(cg, map, &planned));
	}
	plan_brief_stores(cg, map, &planned);
	map->index = plan->maps.n;
	map->drops =
		cg_counter(cg, (struct plan_counter){
				       .text = arena_format(cg->arena,
							    "[update of %s was|updates of %s were] "
							    "dropped: the map was full or busy",
							    map->name, map->name),
				       .cure = map->capacity ? "declare a larger capacity"
							     : "raise max_map_keys",
			       });
	arena_push(cg->arena, &plan->maps, planned);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(struct map *const *)a)->name, (*(struct map *const *)b)->name);
}

void cg_plan_maps(struct codegen *cg)
{
	vec_sort(&cg->unit->maps, compare_names);
	vec_each(map, &cg->unit->maps)
		if ((*map)->is_used)
			plan_map(cg, *map);
}

const struct plan_map *cg_plan_map(struct codegen *cg, const struct map *map)
{
	return &cg->plan->maps.v[map->index];
}

static value_t store_at(struct codegen *cg, uint32_t index)
{
	return cg_global(cg, arena_format(cg->arena, STORE_SYMBOL "%u", index));
}

struct cg_entry cg_map_entry(struct codegen *cg, const struct map *map, struct node *key)
{
	const struct plan_map *planned = cg_plan_map(cg, map);
	struct cg_entry entry = {
		.map = map,
		.key = cg_temp(cg, planned->key_size + (planned->paged ? 8 : 0)),
		.stores = planned->stores,
		.drops = cg_int(cg, map->drops),
	};

	entry.page = cg_offset(cg, entry.key, planned->key_size);
	if (!key || !type_slot(planned->key))
		cg_zero(cg, entry.key, 8);
	if (key)
		cg_expr_into(cg, key, entry.key, planned->key);
	if (planned->paged)
		cg_zero(cg, entry.page, 8);
	return entry;
}

/* A string is padded with zeros, so one word of them says that the rest are too. */
value_t cg_map_is_brief(struct codegen *cg, const struct cg_entry *entry)
{
	uint32_t last = cg_plan_map(cg, entry->map)->brief_at - 8;

	return LLVMBuildIsNull(cg->builder, cg_load(cg, cg_offset(cg, entry->key, last)), "");
}

struct cg_entry cg_map_shorten(struct codegen *cg, struct cg_entry entry)
{
	const struct plan_map *planned = cg_plan_map(cg, entry.map);
	uint32_t size = cg->plan->stores.v[planned->brief_stores[0]].key_size;
	uint32_t gap = cg->plan->stores.v[planned->stores[0]].key_size - size;

	cg_copy(cg, cg_offset(cg, entry.key, planned->brief_at),
		cg_offset(cg, entry.key, planned->brief_at + gap), size - planned->brief_at);
	entry.page = cg_offset(cg, entry.key, planned->key_size - gap);
	entry.stores = planned->brief_stores;
	return entry;
}

static value_t choose_store(struct codegen *cg, const struct cg_entry *entry, const char *chooser,
			    value_t *generation)
{
	int index = cg_plan_map(cg, entry->map)->generation;

	if (index < 0)
		return store_at(cg, entry->stores[0]);
	*generation = cg_call(cg, chooser, cg_int(cg, index));
	return cg_select(cg, cg_nonzero(cg, *generation), store_at(cg, entry->stores[1]),
			 store_at(cg, entry->stores[0]));
}

void cg_map_open(struct codegen *cg, struct cg_entry *entry)
{
	entry->store = choose_store(cg, entry, "etr_enter_generation", &entry->generation);
}

void cg_map_close(struct codegen *cg, const struct cg_entry *entry)
{
	if (entry->generation)
		cg_do(cg, "etr_leave_generation",
		      cg_int(cg, cg_plan_map(cg, entry->map)->generation), entry->generation);
}

value_t cg_map_find(struct codegen *cg, const struct cg_entry *entry)
{
	value_t generation, store = choose_store(cg, entry, "etr_generation", &generation);

	return cg_invoke(cg, NULL, BPF_FUNC_map_lookup_elem, cg->ptr, CG_ARGS(store, entry->key));
}

value_t cg_map_whole(struct codegen *cg, const struct map *map,
		     value_t (*visit)(struct codegen *cg, value_t store, void *data), void *data)
{
	int index = cg_plan_map(cg, map)->generation;
	const uint32_t *stores = cg_plan_map(cg, map)->stores;

	if (index < 0)
		return visit(cg, store_at(cg, stores[0]), data);

	struct cg_branch newer =
		cg_if(cg, cg_nonzero(cg, cg_call(cg, "etr_generation", cg_int(cg, index))));

	/* The two differ in a comment, so that LLVM cannot merge the calls before them. */
	cg_else(cg, &newer, cg_asm(cg, "# 1", "=r,0", visit(cg, store_at(cg, stores[1]), data)));
	return cg_end(cg, &newer,
		      cg_asm(cg, "# 0", "=r,0", visit(cg, store_at(cg, stores[0]), data)));
}

value_t cg_map_value(struct codegen *cg, const struct map *map, value_t stored)
{
	const struct plan_map *planned = cg_plan_map(cg, map);
	enum aggregation kind = planned->agg.kind;
	bool is_signed = planned->value->is_signed;

	if (kind <= AGG_SUM)
		return cg_get(cg, planned->value, stored);

	value_t count = cg_load(cg, cg_offset(cg, stored, offsetof(struct etr_tally, count)));
	value_t value = cg_load(cg, cg_offset(cg, stored, offsetof(struct etr_tally, value)));
	struct cg_branch sampled = cg_if(cg, cg_nonzero(cg, count));

	if (kind == AGG_AVG)
		value = cg_divide(cg, OP_DIV, is_signed, value, count);
	else
		value = cg_op(cg, LLVMXor, value,
			      cg_int(cg, etr_extreme_mask(kind == AGG_MIN, is_signed)));
	cg_else(cg, &sampled, value);
	return cg_end(cg, &sampled, cg_int(cg, 0));
}

value_t cg_map_read(struct codegen *cg, struct node *node)
{
	value_t slot = type_is_scalar(node->type) ? NULL : cg_result(cg, node);
	uint32_t top = cg->frame_top;
	struct cg_entry entry = cg_map_entry(cg, node->map, kid(node, 0));
	value_t stored = cg_map_find(cg, &entry);
	struct cg_branch found = cg_if(cg, cg_nonzero(cg, stored));

	if (slot)
		cg_copy(cg, slot, stored, type_slot(node->type));
	cg_else(cg, &found, slot ? NULL : cg_map_value(cg, node->map, stored));
	if (slot)
		cg_zero(cg, slot, type_slot(node->type));
	if (cg->unit->options.warn_on_faults)
		cg_helper_fault(cg, node, "a key was not found in its map, which gave zero",
				"map_lookup_elem", 0);

	value_t value = cg_end(cg, &found, slot ? NULL : cg_int(cg, 0));

	cg->frame_top = top;
	return slot ? slot : value;
}

void cg_map_assign(struct codegen *cg, struct node *node)
{
	struct node *target = kid(node, 0), *value = kid(node, 1);
	const struct type *type = cg_plan_map(cg, target->map)->value;

	if (node_calls(value, BUILTIN_AGGREGATES)) {
		value->map = target->map;
		value->key = kid(target, 0);
		value->builtin->emit(cg, value);
		return;
	}

	value_t slot = type_slot(type) ? cg_temp(cg, type_slot(type)) : cg_zeroed_temp(cg, 8);

	cg_expr_into(cg, value, slot, type);

	struct cg_entry entry = cg_map_entry(cg, target->map, kid(target, 0));

	cg_map_open(cg, &entry);
	cg_do(cg, "etr_map_store", entry.store, entry.key, slot, entry.drops);
	cg_map_close(cg, &entry);
}

/* For the operators that have no atomic instruction. */
static void update_by_swap(struct codegen *cg, const struct node *node,
			   const struct cg_entry *entry, value_t word, value_t operand,
			   const struct type *operand_type)
{
	block_t start = cg_here(cg), attempt = cg_block(cg), retry = cg_block(cg);
	block_t give_up = cg_block(cg), done = cg_block(cg);

	cg_jump(cg, attempt);
	cg_enter(cg, attempt);

	value_t tries = LLVMBuildPhi(cg->builder, cg->i64, "tries"), old = cg_load(cg, word);

	LLVMSetVolatile(old, true);

	value_t swap = LLVMBuildAtomicCmpXchg(
		cg->builder, word, old,
		cg_arithmetic(cg, node, old, kid(node, 0)->type, operand, operand_type),
		LLVMAtomicOrderingSequentiallyConsistent, LLVMAtomicOrderingSequentiallyConsistent,
		false);

	LLVMBuildCondBr(cg->builder, LLVMBuildExtractValue(cg->builder, swap, 1, ""), done, retry);
	cg_enter(cg, retry);

	value_t counts[] = { cg_int(cg, 1), cg_op(cg, LLVMAdd, tries, cg_int(cg, 1)) };

	LLVMAddIncoming(tries, counts, (block_t[]){ start, retry }, 2);
	LLVMBuildCondBr(cg->builder, cg_compare(cg, LLVMIntULT, tries, cg_int(cg, ETR_MAX_TRIES)),
			attempt, give_up);
	cg_enter(cg, give_up);
	cg_do(cg, "etr_add_to_counter", entry->drops);
	cg_jump(cg, done);
	cg_enter(cg, done);
}

value_t cg_map_update(struct codegen *cg, struct node *node, value_t operand,
		      const struct type *operand_type)
{
	static const LLVMAtomicRMWBinOp atomics[] = {
		[OP_BIT_AND] = LLVMAtomicRMWBinOpAnd,
		[OP_BIT_OR] = LLVMAtomicRMWBinOpOr,
		[OP_BIT_XOR] = LLVMAtomicRMWBinOpXor,
	};
	struct node *target = kid(node, 0);
	struct cg_entry entry = cg_map_entry(cg, target->map, kid(target, 0));
	value_t result = cg_int(cg, 0);

	cg_map_open(cg, &entry);

	value_t word = cg_call_pointer(cg, "etr_map_slot", entry.store, entry.key, entry.drops);
	struct cg_branch kept = cg_if(cg, cg_nonzero(cg, word));

	if (node->op == OP_ADD || node->op == OP_SUB) {
		value_t change =
			cg_arithmetic(cg, node, result, target->type, operand, operand_type);

		result = LLVMBuildAtomicRMW(cg->builder, LLVMAtomicRMWBinOpAdd, word, change,
					    LLVMAtomicOrderingSequentiallyConsistent, false);
		if (!node->is_postfix)
			result = cg_op(cg, LLVMAdd, result, change);
	} else if (node->op >= OP_BIT_AND) {
		LLVMBuildAtomicRMW(cg->builder, atomics[node->op], word, operand,
				   LLVMAtomicOrderingSequentiallyConsistent, false);
	} else {
		update_by_swap(cg, node, &entry, word, operand, operand_type);
	}
	cg_else(cg, &kept, result);
	result = cg_end(cg, &kept, cg_int(cg, 0));
	cg_map_close(cg, &entry);
	return result;
}
