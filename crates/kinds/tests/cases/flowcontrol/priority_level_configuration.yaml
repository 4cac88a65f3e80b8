base:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: PriorityLevelConfiguration
  metadata: {name: low}
  spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}
cases:
- name: shares and queues have defaults
  expect: {spec.limited.lendablePercent: 0}
  cells: [low, Limited, 30, 64, 8, 50, 60m]
- name: zero shares stay zero
  update: main
  set: {spec.limited.nominalConcurrencyShares: 0, spec.limited.limitResponse: {type: Reject}}
  expect: {metadata.generation: 2}
  cells: [low, Limited, 0, <none>, <none>, <none>, 60m]
- name: only the level named exempt is exempt
  set: {spec.type: Exempt}
  causes: [spec.type Invalid, spec.limited Forbidden]
- name: a limited level has limits and no exemption
  set: {spec.limited: null, spec.exempt: {}}
  causes: [spec.limited Required, spec.exempt Forbidden]
- name: shares are bounded, and only a queue has queuing
  set: {spec.limited.lendablePercent: 101, spec.limited.borrowingLimitPercent: -1, spec.limited.limitResponse.type: Reject}
  causes:
  - spec.limited.lendablePercent Invalid
  - spec.limited.borrowingLimitPercent Invalid
  - spec.limited.limitResponse.queuing Forbidden
- name: a hand may take all 60 bits of the hash
  set: {spec.limited.limitResponse.queuing.handSize: 10}
- name: a hand takes no more than the hash has
  set: {spec.limited.limitResponse.queuing.handSize: 11}
  causes: [spec.limited.limitResponse.queuing.handSize Invalid]
- name: a hand is no larger than the deck
  set: {spec.limited.limitResponse.queuing.queues: 7}
  causes: [spec.limited.limitResponse.queuing.handSize Invalid]
- name: the exempt level's shares are free
  set: {metadata.name: exempt, spec: {type: Exempt, exempt: {lendablePercent: 50}}}
  expect: {spec.exempt.nominalConcurrencyShares: 0}
- name: the catch-all level is fixed
  set: {metadata.name: catch-all}
  causes: [spec Invalid]
- name: the annotation of an older version is refused
  set: {"metadata.annotations[flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares]": ""}
  causes: [metadata.annotations Forbidden]
