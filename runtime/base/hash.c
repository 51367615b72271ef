/* A chained hash table. */
#include "base/hash.h"

#include <stdlib.h>

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

uint64_t hash_bytes(const void *data, size_t len)
{
	const char *bytes = data;
	uint64_t hash = len, word;

	for (; len >= sizeof(word); bytes += sizeof(word), len -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		hash = mix(hash, word);
	}
	word = 0;
	if (len)
		memcpy(&word, bytes, len);
	return mix(hash, word);
}

/* The link that points at the key's entry, or the NULL that ends its chain. */
static struct hash_entry **find(const struct hash *table, const void *key, size_t len,
				uint64_t hash)
{
	struct hash_entry **link = &table->buckets[hash & (table->size - 1)];

	while (*link && ((*link)->hash != hash || (*link)->len != len ||
			 (len && memcmp((*link)->key, key, len) != 0)))
		link = &(*link)->next;
	return link;
}

static void grow(struct hash *table)
{
	size_t size = MAX(table->size * 4, 16);
	struct hash_entry **buckets = xcalloc(size, sizeof(*buckets));

	for (size_t i = 0; i < table->size; i++)
		for (struct hash_entry *entry = table->buckets[i], *next; entry; entry = next) {
			next = entry->next;
			entry->next = buckets[entry->hash & (size - 1)];
			buckets[entry->hash & (size - 1)] = entry;
		}
	free(table->buckets);
	table->buckets = buckets;
	table->size = size;
}

void *hash_get(const struct hash *table, const void *key, size_t len)
{
	struct hash_entry *entry =
		table->size ? *find(table, key, len, hash_bytes(key, len)) : NULL;

	return entry ? entry->value : NULL;
}

void **hash_slot(struct hash *table, const void *key, size_t len)
{
	if (table->count >= table->size)
		grow(table);

	uint64_t hash = hash_bytes(key, len);
	struct hash_entry **link = find(table, key, len, hash);

	if (!*link) {
		*link = xzalloc(sizeof(**link) + len + 1);
		(*link)->hash = hash;
		(*link)->len = len;
		if (len)
			memcpy((*link)->key, key, len);
		table->count++;
	}
	return &(*link)->value;
}

void *hash_remove(struct hash *table, const void *key, size_t len)
{
	if (!table->size)
		return NULL;

	struct hash_entry **link = find(table, key, len, hash_bytes(key, len)), *entry = *link;

	if (!entry)
		return NULL;

	void *value = entry->value;

	*link = entry->next;
	table->count--;
	free(entry);
	return value;
}

struct hash_entry *hash_next(const struct hash *table, const struct hash_entry *entry)
{
	if (entry && entry->next)
		return entry->next;
	for (size_t i = entry ? (entry->hash & (table->size - 1)) + 1 : 0; i < table->size; i++)
		if (table->buckets[i])
			return table->buckets[i];
	return NULL;
}

void hash_free(struct hash *table)
{
	for (size_t i = 0; i < table->size; i++)
		for (struct hash_entry *entry = table->buckets[i], *next; entry; entry = next) {
			next = entry->next;
			free(entry);
		}
	free(table->buckets);
	*table = (struct hash){ 0 };
}
