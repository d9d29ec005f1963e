# The references between netready's objects that kustomize must follow when it renames them, and may not know.
nameReference:
  - kind: ValidatingAdmissionPolicy
    fieldSpecs:
      - {kind: ValidatingAdmissionPolicyBinding, path: spec/policyName}
  - kind: MutatingAdmissionPolicy
    fieldSpecs:
      - {kind: MutatingAdmissionPolicyBinding, path: spec/policyName}
  - kind: PriorityLevelConfiguration
    fieldSpecs:
      - {kind: FlowSchema, path: spec/priorityLevelConfiguration/name}
  - kind: ServiceAccount
    fieldSpecs:
      - {kind: FlowSchema, path: spec/rules/subjects/serviceAccount}
