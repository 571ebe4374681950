/* A stand-in for libnvidia-ml.so.1. gpus.h, written by nvml.py, describes the cards. */
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6 };

/* A negative reading is one that the card refuses. */
typedef struct {
    const char *uuid, *name;
    long long minor, total, used, utilization, milliwatts, celsius;
} Card;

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
    total_free_used[1] = card->total - card->used;
    total_free_used[2] = card->used;
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(const Card *card, unsigned *out) { return answer(card->minor, out); }
int nvmlDeviceGetUtilizationRates(const Card *card, unsigned *out) { return answer(card->utilization, out); }
int nvmlDeviceGetPowerUsage(const Card *card, unsigned *out) { return answer(card->milliwatts, out); }
int nvmlDeviceGetTemperature(const Card *card, int sensor, unsigned *out) { return answer(card->celsius, out); }
