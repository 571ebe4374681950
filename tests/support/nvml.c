/* A stand-in for libnvidia-ml.so.1. gpus.h, written by nvml.py, describes the cards. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10 };

/* A negative reading is one that the card refuses. */
typedef struct Card {
    const char *uuid, *name;
    long long minor, total, used, utilization, milliwatts, celsius;
    long long reserved, throttle_reasons, pcie_kib[2], nvlink_kib[2], tensor, instance_id, instance_count;
    const struct Card *instances;
} Card;

typedef struct { unsigned id, scope; long long time, latency; int type, status; unsigned long long value; } Field;
typedef struct { const Card *card; double time; } Sample;
typedef struct { unsigned id; int status; double value; const char *names[3]; } Metric;
typedef struct { unsigned version, count; Sample *first, *second; Metric metrics[]; } MetricRequest;

static const Card cards[] = {
#include "gpus.h"
};
static const unsigned count = sizeof cards / sizeof *cards;

static int answer(long long reading, unsigned *out) {
    if (reading < 0) return NOT_SUPPORTED;
    *out = reading;
    return SUCCESS;
}

int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return "stand-in error"; }
int nvmlDeviceGetCount_v2(unsigned *out) { return answer(count, out); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Card **card) {
    if (index >= count) return INVALID_ARGUMENT;
    *card = &cards[index];
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const Card **card) {
    for (unsigned index = 0; index < count; index++)
        if (!strcmp(cards[index].uuid, uuid)) return nvmlDeviceGetHandleByIndex_v2(index, card);
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(const Card *card, char *out, unsigned size) {
    snprintf(out, size, "%s", card->uuid);
    return SUCCESS;
}

int nvmlDeviceGetName(const Card *card, char *out, unsigned size) {
    snprintf(out, size, "%s", card->name);
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(const Card *card, unsigned long long *total_free_used) {
    if (card->used < 0) return NOT_SUPPORTED;
    total_free_used[0] = card->total;
    total_free_used[1] = card->total - card->used - card->reserved;
    total_free_used[2] = card->used + card->reserved;
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(const Card *card, unsigned *out) { return answer(card->minor, out); }
int nvmlDeviceGetUtilizationRates(const Card *card, unsigned *out) { return answer(card->utilization, out); }
int nvmlDeviceGetPowerUsage(const Card *card, unsigned *out) { return answer(card->milliwatts, out); }
int nvmlDeviceGetTemperature(const Card *card, int sensor, unsigned *out) { return answer(card->celsius, out); }
int nvmlDeviceGetPcieThroughput(const Card *card, int way, unsigned *out) { return answer(card->pcie_kib[way], out); }
int nvmlDeviceGetGpuInstanceId(const Card *card, unsigned *out) { return answer(card->instance_id, out); }
int nvmlDeviceGetMaxMigDeviceCount(const Card *card, unsigned *out) { return answer(7, out); }

int nvmlDeviceGetMemoryInfo_v2(const Card *card, unsigned long long *version_total_reserved_free_used) {
    if (card->used < 0) return NOT_SUPPORTED;
    unsigned long long sizes[] = {card->total, card->reserved, card->total - card->used - card->reserved, card->used};
    memcpy(version_total_reserved_free_used + 1, sizes, sizeof sizes);
    return SUCCESS;
}

int nvmlDeviceGetCurrentClocksEventReasons(const Card *card, unsigned long long *out) {
    *out = card->throttle_reasons;
    return card->throttle_reasons < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMigMode(const Card *card, unsigned *current, unsigned *pending) {
    return answer(*pending = card->instance_count > 0, current);
}

int nvmlDeviceGetMigDeviceHandleByIndex(const Card *card, unsigned index, const Card **out) {
    if (index >= card->instance_count) return NOT_FOUND;
    *out = &card->instances[index];
    return SUCCESS;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Fields 138 and 139 count the KiB sent and received over NVLink. */
int nvmlDeviceGetFieldValues(const Card *card, int count, Field *fields) {
    for (Field *field = fields; field < fields + count; field++) {
        long long rate = field->id == 138 || field->id == 139 ? card->nvlink_kib[field->id - 138] : -1;
        field->status = rate < 0 ? NOT_SUPPORTED : SUCCESS;
        field->value = rate < 0 ? 0 : rate * now();
    }
    return SUCCESS;
}

int nvmlGpmQueryDeviceSupport(const Card *card, unsigned *version_answer) { return answer(card->tensor >= 0, version_answer + 1); }
int nvmlGpmSampleAlloc(Sample **out) { return (*out = calloc(1, sizeof(Sample))) ? SUCCESS : NOT_FOUND; }
int nvmlGpmSampleFree(Sample *sample) { return free(sample), SUCCESS; }

int nvmlGpmSampleGet(const Card *card, Sample *sample) {
    *sample = (Sample){card, now()};
    return card->tensor < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlGpmMigSampleGet(const Card *card, unsigned instance_id, Sample *sample) {
    for (int index = 0; index < card->instance_count; index++)
        if (card->instances[index].instance_id == instance_id) return nvmlGpmSampleGet(&card->instances[index], sample);
    return INVALID_ARGUMENT;
}

int nvmlGpmMetricsGet(MetricRequest *request) {
    const Card *card = request->first->card;
    if (request->version != 1 || card != request->second->card || request->second->time - request->first->time < 0.1)
        return INVALID_ARGUMENT;
    for (Metric *metric = request->metrics; metric < request->metrics + request->count; metric++) {
        switch (metric->id) {
        case 2: metric->value = card->utilization; break;
        case 5: metric->value = card->tensor; break;
        case 20: case 21: metric->value = card->pcie_kib[metric->id - 20] / 1024.0; break;
        case 60: case 61: metric->value = card->nvlink_kib[61 - metric->id] / 1024.0; break;
        default: metric->value = -1;
        }
        metric->status = metric->value < 0 ? NOT_SUPPORTED : SUCCESS;
    }
    return SUCCESS;
}

/* Each card reports the Xid in the file that NVML_XID_FILE names, once. */
typedef struct { const Card *card; unsigned long long type, data; unsigned instance, compute_instance; } Event;

int nvmlEventSetCreate(void **set) { return (*set = calloc(1, sizeof(Event))) ? SUCCESS : NOT_SUPPORTED; }

int nvmlDeviceRegisterEvents(const Card *card, unsigned long long types, Event *set) {
    *set = (Event){card, types};
    return SUCCESS;
}

int nvmlEventSetWait_v2(Event *set, Event *event, unsigned milliseconds) {
    FILE *file = set->data || !getenv("NVML_XID_FILE") ? NULL : fopen(getenv("NVML_XID_FILE"), "r");
    int found = file && fscanf(file, "%llu", &set->data) == 1;
    if (file) fclose(file);
    *event = *set;
    return found ? SUCCESS : TIMEOUT;
}
