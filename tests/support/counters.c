/* Stand-ins for NVML, IOKit, IOReport and CoreFoundation, whose counters follow the clock at known watts.
 * FAULT names what goes wrong. Handles lie above 4 GiB, so that a pointer cut to 32 bits crashes. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int fault(const char *name) { return getenv("FAULT") && !strcmp(getenv("FAULT"), name); }

static double now_s(void) {
  struct timespec at;
  clock_gettime(CLOCK_MONOTONIC, &at);
  return at.tv_sec + at.tv_nsec / 1e9;
}

/* Two cards, of 100 and 50 W. */
static double card_watts[] = {100, 50};
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, double **card) { *card = card_watts + index; return 0; }
int nvmlDeviceGetTotalEnergyConsumption(double *card, uint64_t *total_mj) {
  static int calls;
  if (fault("crash") && ++calls > 8) abort();
  *total_mj = 5000000000ULL + (fault("frozen") ? 0 : (uint64_t)(*card * now_s() * 1000));
  return fault("old card") ? 3 : 0;
}

/* The whole machine swings about 40 W. */
struct smc { uint32_t key; char unused[24]; uint32_t size, type, attributes; uint8_t result, status, command; uint32_t index; float data[8]; };
static char matching;
unsigned mach_task_self(void) { return 259; }
void *IOServiceMatching(const char *name) { return strcmp(name, "AppleSMC") ? 0 : &matching; }
int IOServiceGetMatchingServices(unsigned port, void *wanted, unsigned *services) { *services = wanted == &matching; return 0; }
unsigned IOIteratorNext(unsigned services) { static unsigned service; return services && service < 2 ? ++service : 0; }
int IORegistryEntryGetName(unsigned service, char *name) { strcpy(name, service == 2 ? "AppleSMCKeysEndpoint" : "SMCOther"); return 0; }
int IOServiceOpen(unsigned service, unsigned task, unsigned type, unsigned *connection) { *connection = service; return task != 259; }
int IOConnectCallStructMethod(unsigned connection, unsigned selector, struct smc *in, size_t size, struct smc *out, size_t *room) {
  if (fault("crash")) abort();
  if (connection != 2 || selector != 2 || size != sizeof *in || *room != sizeof *out) return 1;
  if (in->key != 0x50535452 || fault("no key")) out->result = 132;
  else if (in->command == 9) out->size = 4, out->type = 0x666c7420;
  else if (in->command == 5 && in->size == 4) out->data[0] = 40 + 3 * sin(2 * M_PI * now_s());
  else return 1;
  return 0;
}

/* 10 + 8 W of CPU, 20 + 1 W of GPU and 3 + 2 W of memory, among channels that must not be added. */
struct channel { const char *name, *unit; double units_per_s; };
static struct channel channels[] = {
  {"DIE_0_CPU Energy", "mJ", 10e3}, {"DIE_1_CPU Energy", "mJ ", 8e3}, {"ECPU0", "mJ", 4e3}, {"PACC0_CPU", "mJ", 6e3},
  {"GPU Energy", "nJ", 20e9}, {"GPU0", "mJ", 20e3}, {"GPU SRAM0", "mJ", 1e3}, {"ANE0", "uJ", 1e6},
  {"DRAM0", "mJ", 3e3}, {"DCS0_1", "mJ", 2e3}, {"AMCC", "ticks", 9e9}, {0, 0, 1},
};
static int samples_held;
void *CFStringCreateWithCString(void *allocator, const char *text, unsigned encoding) { return strdup(text); }
_Bool CFStringGetCString(const char *text, char *buffer, long room, unsigned encoding) { return strncpy(buffer, text, room); }
void *CFDictionaryGetValue(void *sample, const char *key) { return strcmp(key, "IOReportChannels") ? 0 : sample; }
long CFArrayGetCount(void *array) { return sizeof channels / sizeof *channels; }
void *CFArrayGetValueAtIndex(struct channel *array, long index) { return array + index; }
void CFRelease(void *sample) { if (sample != channels || samples_held-- != 1) abort(); }
void *IOReportCopyChannelsInGroup(const char *group) { return strcmp(group, "Energy Model") ? 0 : channels; }
void *IOReportCreateSubscription(void *unused, void *wanted, void **subscribed) { return *subscribed = wanted; }
void *IOReportCreateSamples(void *subscription, void *subscribed) { if (samples_held++) abort(); return subscribed; }
const char *IOReportChannelGetChannelName(struct channel *item) { return item->name; }
const char *IOReportChannelGetUnitLabel(struct channel *item) { return item->unit; }
int64_t IOReportSimpleGetIntegerValue(struct channel *item, int index) {
  return fault("frozen") && !strcmp(item->unit, "mJ") ? 7 : item->units_per_s * fmod(now_s(), 1e6);
}
