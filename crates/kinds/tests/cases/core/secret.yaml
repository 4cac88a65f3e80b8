base:
  apiVersion: v1
  kind: Secret
  metadata: {name: login}
  data: {mode: b2xk}
cases:
- name: stringData overrides data and is not stored
  set: {stringData: {mode: new, other: ""}}
  expect: {data: {mode: bmV3, other: ""}, stringData: null}
  cells: [login, Opaque, 2, 60m]
- name: keys are file names and the values hold at most 1 MiB
  set: {"stringData[a/b]": {repeat: x, times: 1048574}}
  causes: ["data[a/b] Invalid", data TooLong]
- name: a token names its account
  set: {type: kubernetes.io/service-account-token}
  causes: ["metadata.annotations[kubernetes.io/service-account.name] Required"]
- name: registry credentials are a JSON object
  set: {type: kubernetes.io/dockerconfigjson, "stringData[.dockerconfigjson]": "[]"}
  causes: ["data[.dockerconfigjson] Invalid"]
- name: a login has a name or a password
  set: {type: kubernetes.io/basic-auth}
  causes: ["data[username] Required", "data[password] Required"]
- name: a password alone will do
  set: {type: kubernetes.io/basic-auth, stringData.password: ""}
- name: an SSH key is not empty
  set: {type: kubernetes.io/ssh-auth, stringData.ssh-privatekey: ""}
  causes: ["data[ssh-privatekey] Required"]
- name: a TLS secret has both halves
  set: {type: kubernetes.io/tls, "stringData[tls.crt]": ""}
  causes: ["data[tls.key] Required"]
- name: halves that are not PEM get a warning
  set: {type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: b}}
  warnings: [no PEM certificate]
- name: the type never changes, nor the data of an immutable one
  update: main
  stored: {immutable: true}
  set: {type: a.io/b, immutable: null, stringData.mode: new}
  causes: [type Invalid, immutable Forbidden, data Forbidden]
