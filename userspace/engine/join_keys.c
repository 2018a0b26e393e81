#include "userspace/engine/join_keys.h"

#include <string.h>
#include <sys/stat.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/secure_random.h"

enum { KEY_COST = 2 * NUMBER_SET_COST }; /* bytes: in the set, and in the table that it is made from */

size_t join_keys_memory(size_t max_memory)
{
	return max_memory / 16;
}

/* Of what changes when the captures do. 0 if one cannot be read twice. */
static uint64_t digest_files(const struct run *run)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < run->file_count; i++) {
		struct stat status;

		if (!strcmp(run->files[i], "-") || stat(run->files[i], &status) || !S_ISREG(status.st_mode))
			return 0;

		int64_t marks[] = { (int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
				    status.st_ctim.tv_nsec };

		digest = XXH3_64bits_withSeed(marks, sizeof marks, digest);
	}
	return digest;
}

static bool take_keys(struct key_listener *listener, const struct vector *columns, size_t count, struct error *error)
{
	struct join_keys *keys = CONTAINER_OF(listener, struct join_keys, listener);
	size_t most = join_keys_memory(keys->run->max_memory) / KEY_COST;

	for (size_t row = 0; row < count; row++) {
		struct value key = vector_get(&columns[keys->filter.key], row);
		int64_t number;

		if (keys->numbers.count > most) /* for NOT IN, some of the keys are of use too */
			return keys->filter.kept == KEPT_UNMATCHED || error_no_memory(error);
		if (join_filter_number(keys->filter, &key, &number) &&
		    !hash_table_enter(&keys->numbers, (const uint8_t *)&number, sizeof number, error))
			return false;
	}
	return true;
}

bool join_keys_start(struct join_keys *keys, const struct run *run)
{
	struct join_filter filter = join_filter_find(run->plan);

	*keys = (struct join_keys){ .listener = { .join = filter.join, .side = !filter.side, .take = take_keys },
				    .run = run,
				    .filter = filter,
				    .budget.limit = SIZE_MAX,
				    .numbers = { .seed = random_u64(), .budget = &keys->budget },
				    .files_digest = filter.join ? digest_files(run) : 0 };
	return keys->files_digest;
}

static void make_plan(struct compiler *maker)
{
	struct join_keys *keys = CONTAINER_OF(maker, struct join_keys, maker);
	int64_t *numbers = arena_new(maker->arena, int64_t, keys->numbers.count);
	struct join_filter filter = keys->filter;
	size_t count = 0;

	if (!keys->learnt)
		filter.kept = KEPT_MATCHED; /* and there is no key to match */
	hash_table_for_each(&keys->numbers, entry)
		memcpy(&numbers[count++], hash_table_key(&keys->numbers, entry), sizeof *numbers);
	keys->plan = join_filter_apply(maker->arena, keys->run->plan, filter,
				       count ? number_set_new(maker->arena, numbers, count, random_u64()) : NULL);
}

const struct plan *join_keys_plan(struct join_keys *keys)
{
	struct error ignored;

	keys->maker = (struct compiler){ .arena = &keys->arena, .error = &ignored };
	return compiler_run(&keys->maker, make_plan) ? keys->plan : NULL;
}

bool join_keys_are_current(const struct join_keys *keys)
{
	return digest_files(keys->run) == keys->files_digest;
}

void join_keys_free(struct join_keys *keys)
{
	hash_table_free(&keys->numbers);
	arena_free(&keys->arena);
}
