base:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: settings}
  data: {mode: fast}
  binaryData: {blob: AAEC}
cases:
- name: the table counts both kinds of data
  cells: [settings, 2, 60m]
- name: keys are file names
  set: {"data[..a]": x, "binaryData[a/b]": AA==}
  causes: ["data[..a] Invalid", "binaryData[a/b] Invalid"]
- name: a key is text or binary, not both
  set: {data.blob: x}
  causes: ["data[blob] Invalid"]
- name: the values hold at most 1 MiB
  set: {data.mode: {repeat: x, times: 1048574}}
  causes: ["[] TooLong"]
- name: data may change, and no generation is counted
  update: main
  set: {data.mode: slow}
  expect: {data.mode: slow, metadata.generation: null}
- name: an immutable one keeps its data and stays immutable
  update: main
  stored: {immutable: true}
  set: {immutable: false, data.mode: slow, binaryData: null, metadata.labels.a: b}
  causes: [immutable Forbidden, data Forbidden, binaryData Forbidden]
