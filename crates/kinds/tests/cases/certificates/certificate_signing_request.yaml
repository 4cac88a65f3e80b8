base:
  apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: dev}
  spec:
    signerName: example.com/team.signer
    usages: [client auth]
    request: &request LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTk1FRUNBUUF3RGpFTU1Bb0dBMVVFQXd3RFpHVjJNQ293QlFZREsyVndBeUVBSjdaY0RxZnhpL2NmdjlOWgpNajQ5bjlvR2tJZFpxcWtSQUE5T2R4dll3dXVnQURBRkJnTXJaWEFEUVFCcTVZQ0dWRGc1RE5iWmlSVXUvZVdoCm1VZytpbk9UUTNUajU2RmoyelU3cnhnT05Wekg1RjFqZzhIS3R1ak9LZml2VWVaUWgxSDRqNTZPV05CTEM2VUsKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
cases:
- name: the requester is whoever sends it, and it starts unapproved
  set:
    spec.username: root
    spec.extra: {a: [b]}
    spec.expirationSeconds: 600
    status.conditions: &approved [{type: Approved, status: "True"}]
  expect: {spec.groups: [testers], spec.extra: null}
  cells: [dev, 60m, example.com/team.signer, alice, 10m, Pending]
- name: the request, a signer and usages are needed
  set: {spec: {expirationSeconds: 599}}
  causes: [spec.request Invalid, spec.signerName Required, spec.usages Required, spec.expirationSeconds Invalid]
- name: the request is signed with its own key
  set:
    spec.request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTk1FRUNBUUF3RGpFTU1Bb0dBMVVFQXd3RFpHVjJNQ293QlFZREsyVndBeUVBSjdaY0RxZnhpL2NmdjlOWk1qNDluOW9Ha0lkWgpxcWtSQUE5T2R4dll3dXVnQURBRkJnTXJaWEFEUVFCcTVZQ0dWRGc1RE5iWmlSVXUvZVdobVVnK2luT1RRM1RpNTZGajJ6VTdyeGdPCk5Wekg1RjFqZzhIS3R1ak9LZml2VWVaUWgxSDRqNTZPV05CTEM2VUsKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
  causes: [spec.request Invalid]
- name: usages are known and distinct, and the legacy signer is gone
  set: {spec.usages: [any, any, all], spec.signerName: kubernetes.io/legacy-unknown}
  causes: ["spec.usages[1] Duplicate", "spec.usages[2] NotSupported", spec.signerName Invalid]
- name: a signer is a domain and one more segment
  set: {spec.signerName: example.com/a/b}
  causes: [spec.signerName Invalid]
- name: an update changes only metadata
  update: main
  set: {spec.usages: [any], status.conditions: *approved}
  expect: {spec.usages: [client auth], status.conditions: null}
- name: an approval gets its times and cannot issue
  update: approval
  set: {spec.username: root, status.conditions: *approved, status.certificate: YQ==}
  expect:
    status.conditions[0].lastUpdateTime: "2025-01-01T01:00:00Z"
    status.conditions[0].lastTransitionTime: "2025-01-01T01:00:00Z"
  cells: [dev, 60m, example.com/team.signer, alice, <none>, Approved]
- name: an unchanged condition keeps the time of its transition
  update: approval
  stored: {status.conditions: [{type: Approved, status: "True", lastTransitionTime: "2025-01-01T00:10:00Z"}]}
  set: {status.conditions: *approved}
  expect: {"status.conditions[0].lastTransitionTime": "2025-01-01T00:10:00Z"}
- name: a request is not both approved and denied
  update: approval
  set: {status.conditions: [{type: Approved, status: "True"}, {type: Denied, status: "True"}]}
  causes: [status.conditions Invalid]
- name: a decision is not taken back
  update: approval
  stored: {status.conditions: *approved}
  set: {status.conditions: [{type: Denied, status: "True"}]}
  causes: [status.conditions Forbidden]
- name: conditions have distinct types, and the lasting ones are true
  update: approval
  set: {status.conditions: [{}, {type: Failed, status: "False"}, {type: A, status: "False"}, {type: A, status: "True"}]}
  causes:
  - status.conditions[0].type Required
  - status.conditions[0].status Required
  - status.conditions[1].status NotSupported
  - status.conditions[3].type Duplicate
- name: a signer cannot approve
  update: status
  set: {status.conditions: *approved}
  causes: [status.conditions Forbidden]
- name: a signer issues, and leaves the approval as it was
  update: status
  stored: {status.conditions: *approved}
  set:
    status.conditions: [{type: Approved, status: "True", reason: Mine}, {type: Failed, status: "True"}]
    status.certificate: &certificate LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJNRENCNDZBREFnRUNBaFFRVTQ1cVorVytvK2JCcVltV09tVG1hR3p1UHpBRkJnTXJaWEF3RGpFTU1Bb0cKQTFVRUF3d0RaR1YyTUI0WERUSTJNVEl6TVRBNU5UZ3lORm9YRFRJM01ERXpNREE1TlRneU5Gb3dEakVNTUFvRwpBMVVFQXd3RFpHVjJNQ293QlFZREsyVndBeUVBSjdaY0RxZnhpL2NmdjlOWk1qNDluOW9Ha0lkWnFxa1JBQTlPCmR4dll3dXVqVXpCUk1CMEdBMVVkRGdRV0JCUWhDWkIveWtiRjhiL0FoRExReEhTSXcxM0ErVEFmQmdOVkhTTUUKR0RBV2dCUWhDWkIveWtiRjhiL0FoRExReEhTSXcxM0ErVEFQQmdOVkhSTUJBZjhFQlRBREFRSC9NQVVHQXl0bApjQU5CQU02OFBnUitsazBlbkVzS2RGR3pSMHVRQ2VtREpNZkRTMzVHQW1jYVcvYkF5Q2FsaUlKTUtJbmhGV1JVCkM2WTdGRS9ob2ZQNS81SWVkSkptYTFOWUNnbz0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
  expect: {"status.conditions[0].reason": null}
  cells: [dev, 60m, example.com/team.signer, alice, <none>, "Approved,Failed,Issued"]
- name: what is issued is a certificate
  update: status
  set: {status.certificate: *request}
  causes: [status.certificate Invalid]
- name: a certificate stays
  update: status
  stored: {status.certificate: *certificate}
  set: {status.certificate: null}
  causes: [status.certificate Forbidden]
