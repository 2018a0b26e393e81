#include "cql/exec/state/checkpoint_version.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/state/forecast_model.h"

/* A forecast model is saved as the words of these structs. tests/unit/checkpoint_test.c checks the bytes of whole
 * checkpoints. */
#define SAVED_AS(layout)                                                                                               \
	_Static_assert(CHECKPOINT_VERSION == 2 && (layout),                                                            \
		       "saved state has changed: raise CHECKPOINT_VERSION, and go on reading the older versions")

SAVED_AS(sizeof(struct forecast_model_fit) == 1056 && offsetof(struct forecast_model_fit, centre) == 8 &&
	 offsetof(struct forecast_model_fit, scale) == 16 && offsetof(struct forecast_model_fit, weights) == 32);
SAVED_AS(sizeof(struct forecast_model_peaks) == 768 && offsetof(struct forecast_model_peaks, below) == 384);
SAVED_AS(sizeof(struct forecast_model) == 4184 && offsetof(struct forecast_model, length) == 8 &&
	 offsetof(struct forecast_model, values) == 16 && offsetof(struct forecast_model, unsettled) == 1264 &&
	 offsetof(struct forecast_model, run) == 1272 && offsetof(struct forecast_model, held) == 1280 &&
	 offsetof(struct forecast_model, highest) == 1536 && offsetof(struct forecast_model, lowest) == 1544 &&
	 offsetof(struct forecast_model, fit) == 1552 && offsetof(struct forecast_model, typical) == 2608 &&
	 offsetof(struct forecast_model, drift) == 2616 && offsetof(struct forecast_model, residuals) == 2624 &&
	 offsetof(struct forecast_model, drifts) == 3392 && offsetof(struct forecast_model, silent) == 4160);

/* SQLite has no checksums, and an executor trusts its state. */
static uint64_t sum_of(uint64_t seed, int64_t piece, const uint8_t *bytes, size_t size)
{
	return XXH3_64bits_withSeed(bytes, size, seed + (uint64_t)piece);
}

bool checkpoint_append(struct checkpoint *checkpoint, uint64_t seed, int64_t piece, const uint8_t *bytes, size_t size,
		       struct error *error)
{
	uint64_t sum = htole64(sum_of(seed, piece, bytes, size));
	uint8_t *string = malloc(size + CHECKPOINT_SUM_SIZE);

	if (!string)
		return error_no_memory(error);
	memcpy(mempcpy(string, bytes, size), &sum, CHECKPOINT_SUM_SIZE);

	bool good = checkpoint->append(checkpoint, piece, string, size + CHECKPOINT_SUM_SIZE, error);

	free(string);
	return good;
}

bool checkpoint_verify(uint64_t seed, int64_t piece, const uint8_t *bytes, size_t *size)
{
	uint64_t sum;

	if (*size < CHECKPOINT_SUM_SIZE)
		return false;
	*size -= CHECKPOINT_SUM_SIZE;
	memcpy(&sum, bytes + *size, CHECKPOINT_SUM_SIZE);
	return le64toh(sum) == sum_of(seed, piece, bytes, *size);
}

bool checkpoint_save_version(struct checkpoint *checkpoint, struct error *error)
{
	uint64_t version = htole64(CHECKPOINT_VERSION);

	return checkpoint->drop(checkpoint, PIECE_VERSION, error) &&
	       checkpoint_append(checkpoint, 0, PIECE_VERSION, (const uint8_t *)&version, sizeof version, error);
}

uint64_t checkpoint_read_version(const uint8_t *bytes, size_t size)
{
	uint64_t version;

	if (!checkpoint_verify(0, PIECE_VERSION, bytes, &size) || size < sizeof version)
		return 0;
	memcpy(&version, bytes, sizeof version);
	return le64toh(version);
}

bool checkpoint_refuse_newer(const char *query, const uint8_t *bytes, size_t size, struct error *error)
{
	uint64_t version = checkpoint_read_version(bytes, size);

	return version <= CHECKPOINT_VERSION ||
	       error_set(
		       error, ERROR_RUNTIME,
		       "the saved state of %s has checkpoint version %" PRIu64
		       ", from a newer pktql; this one knows versions up to %d. The state is untouched: run the newer "
		       "pktql again, or see \"State\" in store.md to give it up",
		       query, version, CHECKPOINT_VERSION);
}
