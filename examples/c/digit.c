// Reads a digit with the SavedModel in examples/digits. Run it from the repository's root.
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static void check(const TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) {
    fprintf(stderr, "%s\n", TF_Message(status));
    exit(1);
  }
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tags[] = {"serve"};
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, "examples/digits/saved_model",
                                                     tags, 1, graph, NULL, status);
  check(status);

  // A vertical stroke, in a batch of one image.
  const int64_t shape[] = {1, 28, 28, 1};
  TF_Tensor* image = TF_AllocateTensor(TF_FLOAT, shape, 4, 28 * 28 * sizeof(float));
  float* pixels = (float*)TF_TensorData(image);
  for (int at = 0; at < 28 * 28; at++) pixels[at] = at % 28 >= 13 && at % 28 < 16 ? 255 : 0;

  TF_Output input = {TF_GraphOperationByName(graph, "serving_default_image"), 0};
  TF_Output output = {TF_GraphOperationByName(graph, "StatefulPartitionedCall"), 0};
  TF_Tensor* digit;
  TF_SessionRun(session, NULL, &input, &image, 1, &output, &digit, 1, NULL, 0, NULL, status);
  check(status);
  printf("%d\n", (int)*(int64_t*)TF_TensorData(digit));

  TF_DeleteTensor(digit);
  TF_DeleteTensor(image);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
