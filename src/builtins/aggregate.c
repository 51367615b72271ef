/* Aggregations: `@m[key] = f(sample)`. bpf/maps.bpf.c does the updates. */
#include "builtins/builtins.h"

enum {
	MAX_LINEAR_BUCKETS = 1000,
	MAX_PERIODS = 1000000,
};

/* Returns the type of the sample. */
static const struct type *aggregates(struct checker *ck, struct node *call, struct aggregate agg)
{
	agg.kind = call->builtin->data;
	ck->aggregate = agg;
	if (!call->kids.n)
		return &type_uint64;
	return kid(call, 0)->type->kind == TYPE_INT ? kid(call, 0)->type : &type_uint64;
}

static const struct type *simple_check(struct checker *ck, struct node *call)
{
	return aggregates(ck, call, (struct aggregate){ 0 });
}

static const struct type *hist_check(struct checker *ck, struct node *call)
{
	const struct node *given = kid_or_null(call, 1);
	uint32_t bits = given ? given->value : 0;

	if (given && !builtin_in_range(ck, call, given, "the bits", 0, 5))
		return &type_error;
	return aggregates(ck, call,
			  (struct aggregate){ .bits = bits, .buckets = ETR_HIST_BUCKETS(bits) });
}

static const struct type *lhist_check(struct checker *ck, struct node *call)
{
	struct aggregate agg = {
		.lo = (int64_t)kid(call, 1)->value,
		.hi = (int64_t)kid(call, 2)->value,
		.step = (int64_t)kid(call, 3)->value,
	};

	if (agg.lo < 0)
		return check_fail(ck, kid(call, 1), "the minimum of lhist() must not be negative");
	if (agg.hi <= agg.lo)
		return check_fail(ck, kid(call, 2),
				  "the maximum of lhist() must be above its minimum");
	if (!builtin_in_range(ck, call, kid(call, 3), "the step", 1, agg.hi - agg.lo))
		return &type_error;

	int64_t steps = (agg.hi - agg.lo - 1) / agg.step + 1;

	if ((agg.hi - agg.lo) / agg.step > MAX_LINEAR_BUCKETS)
		return check_fail(ck, call, "lhist() has at most %d buckets: take a larger step",
				  MAX_LINEAR_BUCKETS);
	agg.buckets = steps + 2;
	return aggregates(ck, call, agg);
}

static const struct type *tseries_check(struct checker *ck, struct node *call)
{
	static const char *const folds[] = {
		[AGG_SUM] = "sum", [AGG_MIN] = "min", [AGG_MAX] = "max", [AGG_AVG] = "avg"
	};
	const struct node *fold = kid_or_null(call, 3);
	struct aggregate agg = { .period = kid(call, 1)->value, .buckets = kid(call, 2)->value };

	if (!builtin_in_range(ck, call, kid(call, 1), "the period", 1, INT64_MAX) ||
	    !builtin_in_range(ck, call, kid(call, 2), "the number of periods", 1, MAX_PERIODS))
		return &type_error;
	for (size_t i = AGG_SUM; fold && i < ARRAY_SIZE(folds); i++)
		if (text_is(fold->text, folds[i]))
			agg.fold = i;
	if (fold && !agg.fold)
		return check_fail(ck, fold,
				  "tseries() folds by \"avg\", \"max\", \"min\" or \"sum\"");
	return aggregates(ck, call, agg);
}

static void tally(struct codegen *cg, const struct cg_entry *entry, enum aggregation kind,
		  value_t sample)
{
	bool is_signed = cg_plan_map(cg, entry->map)->value->is_signed;
	enum etr_fold how = kind == AGG_NONE ? ETR_FOLD_LATEST : ETR_FOLD_TOTAL;

	if (kind == AGG_MIN || kind == AGG_MAX) {
		how = ETR_FOLD_LARGEST;
		sample = cg_op(cg, LLVMXor, sample,
			       cg_int(cg, etr_extreme_mask(kind == AGG_MIN, is_signed)));
	}
	cg_do(cg, "etr_map_tally", entry->store, entry->key, sample, cg_int(cg, how), entry->drops);
}

static value_t bucket_of(struct codegen *cg, const struct node *call, value_t sample)
{
	const struct aggregate *agg = &call->map->shape.agg;

	if (agg->kind == AGG_HIST)
		return cg_call(cg, "etr_hist_bucket", sample, cg_int(cg, agg->bits));
	return cg_call(cg, "etr_lhist_bucket", sample, cg_int(cg, kid(call, 0)->type->is_signed),
		       cg_int(cg, agg->lo), cg_int(cg, agg->hi), cg_int(cg, agg->step));
}

/* The kernel never starts such a program on a CPU where it is already running. */
static bool has_one_writer(const struct map *map)
{
	enum event_kind kind = map->writer->event.kind;

	return !map->is_contended && map->writer->sites.n == 1 &&
	       (kind == EVENT_TRACEPOINT || kind == EVENT_KPROBE || kind == EVENT_PERF);
}

static void count_in_array(struct codegen *cg, const struct node *call, struct cg_entry entry,
			   value_t sample)
{
	uint32_t buckets = call->map->shape.agg.buckets;

	cg_map_open(cg, &entry);
	cg_do(cg, "etr_array_count", entry.store, entry.key,
	      buckets ? cg_at_most(cg, bucket_of(cg, call, sample), buckets - 1) : cg_int(cg, 0),
	      cg_int(cg, has_one_writer(call->map)));
	cg_map_close(cg, &entry);
}

static void add_sample(struct codegen *cg, const struct node *call, struct cg_entry entry,
		       value_t sample)
{
	const struct aggregate *agg = &call->map->shape.agg;

	cg_map_open(cg, &entry);
	switch (agg->kind) {
	case AGG_COUNT:
	case AGG_SUM:
		cg_do(cg, "etr_map_add", entry.store, entry.key, sample, entry.drops);
		break;
	case AGG_HIST:
	case AGG_LHIST:
		cg_do(cg, "etr_map_bucket", entry.store, entry.key, entry.page,
		      bucket_of(cg, call, sample), cg_int(cg, agg->buckets), entry.drops);
		break;
	case AGG_TSERIES:
		cg_do(cg, "etr_tseries_period", entry.store, entry.key, entry.page,
		      cg_int(cg, agg->period), cg_int(cg, agg->buckets), entry.drops);
		tally(cg, &entry, agg->fold, sample);
		break;
	default:
		tally(cg, &entry, agg->kind, sample);
	}
	cg_map_close(cg, &entry);
}

static value_t aggregate_emit(struct codegen *cg, struct node *call)
{
	value_t sample = call->kids.n ? cg_expr(cg, kid(call, 0)) : cg_int(cg, 1);
	struct cg_entry entry = cg_map_entry(cg, call->map, call->key);

	if (cg->plan->stores.v[entry.stores[0]].type == BPF_MAP_TYPE_PERCPU_ARRAY) {
		count_in_array(cg, call, entry, sample);
		return NULL;
	}
	if (!cg_plan_map(cg, call->map)->brief_at) {
		add_sample(cg, call, entry, sample);
		return NULL;
	}

	struct cg_branch brief = cg_if(cg, cg_map_is_brief(cg, &entry));

	add_sample(cg, call, cg_map_shorten(cg, entry), sample);
	cg_else(cg, &brief, NULL);
	add_sample(cg, call, entry, sample);
	cg_end(cg, &brief, NULL);
	return NULL;
}

#define AGGREGATION(called, kind, hook, ...) \
	{ .name = (called),                  \
	  .params = { __VA_ARGS__ },         \
	  .flags = BUILTIN_AGGREGATES,       \
	  .data = (kind),                    \
	  .check = (hook),                   \
	  .emit = aggregate_emit }

const struct builtin aggregate_builtins[] = {
	AGGREGATION("count", AGG_COUNT, simple_check, P_END),
	AGGREGATION("sum", AGG_SUM, simple_check, P_INT),
	AGGREGATION("min", AGG_MIN, simple_check, P_INT),
	AGGREGATION("max", AGG_MAX, simple_check, P_INT),
	AGGREGATION("avg", AGG_AVG, simple_check, P_INT),
	AGGREGATION("stats", AGG_STATS, simple_check, P_INT),
	AGGREGATION("hist", AGG_HIST, hist_check, P_INT, P_OPTIONAL, P_CONST_INT),
	AGGREGATION("lhist", AGG_LHIST, lhist_check, P_INT, P_CONST_INT, P_CONST_INT, P_CONST_INT),
	AGGREGATION("tseries", AGG_TSERIES, tseries_check, P_INT, P_CONST_INT, P_CONST_INT,
		    P_OPTIONAL, P_CONST_STRING),
	{ 0 },
};
