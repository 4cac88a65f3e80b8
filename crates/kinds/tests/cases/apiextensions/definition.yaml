base:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: ropes.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {plural: ropes, kind: Rope}
    versions:
    - name: v1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema: {type: object, properties: {size: {type: integer}, tags: {type: object}}}
cases:
- name: names, conversion and stored versions have defaults, and the status is the server's
  set: {status.acceptedNames: {plural: mine, kind: Mine}, status.storedVersions: [v9]}
  expect:
    spec.names: {plural: ropes, singular: rope, kind: Rope, listKind: RopeList}
    spec.conversion: {strategy: None}
    status.storedVersions: [v1]
    status.acceptedNames.plural: ""
  cells: [ropes.example.com, "2025-01-01T00:00:00Z"]
- name: the name is the plural and the group, which has a dot
  set: {spec.group: example, spec.scope: World}
  causes: [metadata.name Invalid, spec.group Invalid, spec.scope NotSupported]
- name: names are labels, and the list has a kind of its own
  set: {spec.names.listKind: Rope, spec.names.shortNames: [R], spec.names.categories: [""]}
  causes: [spec.names.listKind Invalid, "spec.names.shortNames[0] Invalid", "spec.names.categories[0] Invalid"]
- name: a group of Kubernetes' own needs an approval
  set: {metadata.name: ropes.a.k8s.io, spec.group: a.k8s.io}
  causes: ["metadata.annotations[api-approved.kubernetes.io] Required"]
- name: which may be waived
  set: {metadata: {name: ropes.a.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}, spec.group: a.k8s.io}
- name: versions are distinct, have schemas, and one is stored
  set: {spec.versions: [{name: V1, schema: *schema}, {name: V1}]}
  causes:
  - spec.version Invalid
  - spec.versions Invalid
  - spec.versions[0].name Invalid
  - spec.versions[1].name Invalid
  - spec.versions[1].schema.openAPIV3Schema Required
  - status.storedVersions Invalid
- name: only a deprecated version has a warning
  set: {"spec.versions[0].deprecationWarning": old}
  causes: ["spec.versions[0].deprecationWarning Invalid"]
- name: a part that differs between versions is reported in its version
  set:
    spec.versions:
    - {name: v1, storage: true, schema: *schema}
    - {name: v2, schema: {openAPIV3Schema: {type: string}}, additionalPrinterColumns: [{name: A, type: time, jsonPath: a}]}
  causes:
  - spec.versions[1].schema.openAPIV3Schema.type Invalid
  - spec.versions[1].additionalPrinterColumns[0].type Invalid
  - spec.versions[1].additionalPrinterColumns[0].JSONPath Invalid
- name: the paths of scale lead into spec and status
  set: {"spec.versions[0].subresources": {scale: {specReplicasPath: .status.a, labelSelectorPath: .a}}}
  causes:
  - spec.subresources.scale.specReplicasPath Invalid
  - spec.subresources.scale.statusReplicasPath Required
  - spec.subresources.scale.labelSelectorPath Invalid
- name: selectable fields are distinct scalars of the schema
  set: {"spec.versions[0].selectableFields": [{jsonPath: .size}, {jsonPath: .size}, {jsonPath: .tags}, {jsonPath: .no}]}
  causes:
  - spec.selectableFields[1].jsonPath Duplicate
  - spec.selectableFields[2].jsonPath Invalid
  - spec.selectableFields[3].jsonPath Invalid
- name: unknown fields are kept by schemas only
  set: {spec.preserveUnknownFields: true}
  causes: [spec.preserveUnknownFields Invalid]
- name: a conversion webhook needs an address and a known review version
  set: {spec.conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v7]}}}
  causes: [spec.conversion.webhookClientConfig Required, spec.conversion.conversionReviewVersions Invalid]
- name: its port has a default, and a new definition may hold a placeholder for its certificates
  set: &placeholder
    spec.conversion:
      strategy: Webhook
      webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: b}, caBundle: Cg==}}
  expect: {spec.conversion.webhook.clientConfig.service.port: 443}
- name: an established one may not
  update: main
  stored: &established {status.conditions: [{type: Established, status: "True"}]}
  set: *placeholder
  causes: [spec.conversion.webhookClientConfig.caBundle Invalid]
- name: scope and kind can change until it is established
  update: main
  set: &renamed {spec.scope: Cluster, spec.names.kind: Cord}
  expect: {metadata.generation: 2}
- {name: and not after, update: main, stored: *established, set: *renamed, causes: [spec.scope Invalid, spec.names.kind Invalid]}
- name: a new storage version joins the stored ones
  update: main
  set: {spec.versions: [{name: v1, schema: *schema}, {name: v2, storage: true, schema: *schema}]}
  expect: {status.storedVersions: [v1, v2]}
- name: a version in which objects may be stored cannot be removed
  update: main
  set: {"spec.versions[0].name": v2}
  causes: ["status.storedVersions[0] Invalid"]
- name: the status holds valid names
  update: status
  set: {status.acceptedNames.plural: "-"}
  causes: [status.acceptedNames.plural Invalid]
