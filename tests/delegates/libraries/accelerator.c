// Acts like the Edge TPU's library: one kernel for each edgetpu-custom-op, and a device in an external context.
// A kernel adds the first byte of its node's options to the bytes of its first input, and counts calls in its
// variables.
//
// Options: flags=N; fail=STAGE; output=follows (the input's shape), dynamic (likewise, in invoke) or handle;
// registration=short (as old libraries pass it); workspace=own or given (the kernel works in its last input).
#include "interface.h"

enum { kDeviceContext = 2, kMostResultBytes = 256 };

typedef struct {
  Delegate delegate;
  FILE* log;
  char fail[16], output[16], workspace[16];
  bool is_short;
  uint8_t result[kMostResultBytes];
} Device;

typedef struct {
  Device* device;
  int temporary;
  uint8_t increment;
} Kernel;

static bool fails(Context* context, const Device* device, const char* stage) {
  if (strcmp(device->fail, stage) != 0) return false;
  context->report(context, "%s went wrong on device %d", stage, 7);
  return true;
}

static Ints* shape_of(const Tensor* tensor) { return new_ints(tensor->shape->size, tensor->shape->data); }

static Tensor* last_input(Context* context, const Node* node) {
  return &context->tensors[node->inputs->data[node->inputs->size - 1]];
}

static void* init(Context* context, const char* buffer, size_t size) {
  const Partition* partition = (const Partition*)buffer;
  Device* device = context->get_external(context, kDeviceContext);
  Node* node;
  Registration* registration;
  if (size != 0 || partition->nodes->size != 1 || partition->delegate != &device->delegate) abort();
  if (fails(context, device, "init")) return (void*)-1;
  context->node(context, partition->nodes->data[0], &node, &registration);
  fprintf(device->log, "init %d %u\n", node->options_size, checksum(node->options, node->options_size));
  Kernel* kernel = malloc(sizeof(Kernel));
  *kernel = (Kernel){device, 0, node->options[0]};
  context->add_tensors(context, 1, &kernel->temporary);
  return kernel;
}

static void release(Context* context, void* kernel) {
  fputs("free\n", ((Device*)context->get_external(context, kDeviceContext))->log);
  free(kernel);
}

static int prepare(Context* context, Node* node) {
  const Kernel* kernel = node->user_data;
  const Tensor* input = &context->tensors[node->inputs->data[0]];
  Tensor* output = &context->tensors[node->outputs->data[0]];
  Tensor* temporary = &context->tensors[kernel->temporary];
  if (fails(context, kernel->device, "prepare")) return kError;
  fprintf(kernel->device->log, "prepare %zu\n", input->bytes);
  if (strcmp(kernel->device->workspace, "own") == 0) last_input(context, node)->data = kernel->device->result;
  free(node->temporaries);
  node->temporaries = new_ints(1, &kernel->temporary);
  temporary->type = input->type;
  temporary->memory = kArena;
  if (strcmp(kernel->device->output, "follows") == 0) context->resize(context, output, shape_of(input));
  if (strcmp(kernel->device->output, "dynamic") == 0 && output->memory != kDynamic) {
    output->memory = kDynamic;
    output->data = NULL;
  }
  return context->resize(context, temporary, shape_of(input));
}

static int invoke(Context* context, Node* node) {
  const Kernel* kernel = node->user_data;
  const Tensor* input = &context->tensors[node->inputs->data[0]];
  Tensor* output = &context->tensors[node->outputs->data[0]];
  const Tensor* temporary = &context->tensors[kernel->temporary];
  if (input->data[0] == 0 && fails(context, kernel->device, "invoke")) return kError;
  if (temporary->bytes != input->bytes) abort();
  if (*kernel->device->workspace) {
    const Tensor* workspace = last_input(context, node);
    if ((workspace->data == kernel->device->result) != (strcmp(kernel->device->workspace, "own") == 0)) return kError;
    memset(workspace->data, 1, workspace->bytes);
  }
  for (size_t i = 0; i < input->bytes; ++i) temporary->data[i] = input->data[i] + kernel->increment;
  for (int i = 1; i < node->inputs->size; ++i) {
    const Tensor* state = &context->tensors[node->inputs->data[i]];
    if (state->is_variable) ++state->data[0];
  }
  if (output->memory == kDynamic) context->resize(context, output, shape_of(input));
  uint8_t* destination = output->data;
  if (strcmp(kernel->device->output, "handle") == 0 && output->bytes <= kMostResultBytes) {
    destination = kernel->device->result;
    output->handle_owner = ((Partition*)node->builtin_data)->delegate;
    output->handle = 5;
    output->stale = true;
  }
  for (size_t i = 0; i < output->bytes; ++i) destination[i] = temporary->data[i % temporary->bytes];
  return kOk;
}

static int copy_from_handle(Context* context, Delegate* delegate, int handle, Tensor* tensor) {
  memcpy(tensor->data, ((Device*)delegate)->result, tensor->bytes);
  return kOk;
}

static void free_handle(Context* context, Delegate* delegate, int* handle) {
  fprintf(((Device*)delegate)->log, "free_handle %d\n", *handle);
}

// What lies behind a short registration is not zeros.
typedef struct {
  Registration registration;
  struct {
    void* pointers[2];
    uint64_t flags;
  } stray;
} Passed;

static int take_nodes(Context* context, Delegate* delegate) {
  Device* device = (Device*)delegate;
  fputs("Prepare\n", device->log);
  if (fails(context, device, "Prepare")) return kError;
  context->set_external(context, kDeviceContext, device);
  Passed passed = {{init, release, prepare, invoke, NULL, 0, "Accelerator", 1}, {{0}, 0}};
  memset(&passed.stray, 0xAB, sizeof passed.stray);
  Ints* plan;
  context->plan(context, &plan);
  plan = new_ints(plan->size, plan->data);
  for (int i = 0; i < plan->size; ++i) {
    Node* node;
    Registration* registration;
    context->node(context, plan->data[i], &node, &registration);
    if (registration->name == NULL || strcmp(registration->name, "edgetpu-custom-op") != 0) continue;
    Ints* one = new_ints(1, &plan->data[i]);
    if (device->is_short) {
      context->replace(context, passed.registration, one, delegate);
    } else {
      ((int (*)(Context*, Passed, const Ints*, Delegate*))context->replace)(context, passed, one, delegate);
    }
    free(one);
  }
  free(plan);
  return kOk;
}

Delegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void (*report)(const char*)) {
  const Options options = {keys, values, count};
  if (strcmp(option(options, "fail"), "create") == 0) {
    report("no device was found");
    return NULL;
  }
  Device* device = calloc(1, sizeof(Device));
  const int flags = *option(options, "flags") ? atoi(option(options, "flags")) : 1;
  device->delegate = (Delegate){NULL, take_nodes, copy_from_handle, NULL, free_handle, flags};
  device->log = open_log(options);
  snprintf(device->fail, sizeof device->fail, "%s", option(options, "fail"));
  snprintf(device->output, sizeof device->output, "%s", option(options, "output"));
  snprintf(device->workspace, sizeof device->workspace, "%s", option(options, "workspace"));
  device->is_short = strcmp(option(options, "registration"), "short") == 0;
  if (strcmp(device->fail, "opaque") == 0) device->delegate.prepare = NULL;
  if (*option(options, "device")) fprintf(device->log, "device %s\n", option(options, "device"));
  return &device->delegate;
}

void tflite_plugin_destroy_delegate(Delegate* delegate) {
  fputs("destroy\n", ((Device*)delegate)->log);
  fclose(((Device*)delegate)->log);
  free(delegate);
}
