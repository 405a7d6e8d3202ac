// Makes a delegate library of the XNNPACK delegate in tflite-runtime's extension module, which the option "module"
// names. It writes down the nodes that the delegate claims, and changes nothing.
#include <dlfcn.h>

#include "interface.h"

// As TensorFlow Lite 2.14 passes it.
typedef struct {
  Registration registration;
  uint64_t later_fields[3];
} Passed;
typedef int (*Replace)(Context*, Passed, const Ints*, Delegate*);

typedef struct {
  Delegate delegate;
  void* opaque_builder;
  Delegate* inner;
  void (*destroy)(Delegate*);
  FILE* log;
} Wrapper;

static _Thread_local Replace host_replace;
static _Thread_local FILE* current_log;

static int logged_replace(Context* context, Passed registration, const Ints* nodes, Delegate* delegate) {
  log_ints(current_log, "claims", nodes);
  fputs("\n", current_log);
  return host_replace(context, registration, nodes, delegate);
}

static int prepare(Context* context, Delegate* delegate) {
  const Wrapper* wrapper = (Wrapper*)delegate;
  current_log = wrapper->log;
  host_replace = (Replace)context->replace;
  context->replace = (void*)logged_replace;
  const int status = wrapper->inner->prepare(context, wrapper->inner);
  context->replace = (void*)host_replace;
  return status;
}

Delegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void (*report)(const char*)) {
  const Options options = {keys, values, count};
  void* module = dlopen(option(options, "module"), RTLD_LAZY | RTLD_LOCAL);
  if (module == NULL) {
    report(dlerror());
    return NULL;
  }
  // One thread, and both kinds of 8-bit operators.
  const int32_t settings[32] = {1, 3};
  Wrapper* wrapper = calloc(1, sizeof(Wrapper));
  wrapper->inner = ((Delegate * (*)(const void*)) dlsym(module, "TfLiteXNNPackDelegateCreate"))(settings);
  wrapper->destroy = dlsym(module, "TfLiteXNNPackDelegateDelete");
  wrapper->log = open_log(options);
  wrapper->delegate = (Delegate){.prepare = prepare, .flags = wrapper->inner->flags};
  return &wrapper->delegate;
}

void tflite_plugin_destroy_delegate(Delegate* delegate) {
  Wrapper* wrapper = (Wrapper*)delegate;
  wrapper->destroy(wrapper->inner);
  fclose(wrapper->log);
  free(wrapper);
}
