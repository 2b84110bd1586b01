// For the programs that check themselves, since TensorFlow's library would crash or refuse.
#include "../common.h"

#define REQUIRE(condition) require(condition, __LINE__)
// The status after `call` must have this code, and `words` in its message.
#define FAILS(code, words, call) ((void)(call), expect_failure(code, words, __LINE__))
#define INVALID(words, call) FAILS(TF_INVALID_ARGUMENT, words, call)

static inline void require(int holds, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: code %d: %s\n", line, TF_GetCode(status), TF_Message(status));
    exit(1);
  }
}

static inline void expect_failure(TF_Code code, const char* words, int line) {
  require(TF_GetCode(status) == code && strstr(TF_Message(status), words), line);
  TF_SetStatus(status, TF_OK, "");
}

// The first element of `output`, which is of floats.
static inline float value_of(TF_Output output) {
  TF_Tensor* value;
  TF_SessionRun(session, NULL, fed, fed_values, fed_count, &output, &value, 1, NULL, 0, NULL,
                status);
  CHECK();
  const float first = *(float*)TF_TensorData(value);
  TF_DeleteTensor(value);
  return first;
}
