# What a daemon's guard would refuse, for people who write to the cluster itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rigs-opener}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rigs.dev], apiVersions: ["*"], resources: [rigs], operations: [CREATE, UPDATE]}
  matchConditions:
    # Only daemons and the cluster's admins may write the status of a host.
    - name: not-a-host
      expression: "!authorizer.group('rigs.dev').resource('righosts').subresource('status').check('patch').allowed()"
  variables:
    - name: names
      expression: "['rigs.dev/opener', 'rigs.dev/token', 'rigs.dev/host']"
    # NAME=VALUE of those that it has.
    - name: marks
      expression: >-
        variables.names.map(it, object.metadata.?annotations[?it].hasValue(), it + '=' + object.metadata.annotations[it])
    - name: oldMarks
      expression: >-
        variables.names.map(it, oldObject.metadata.?annotations[?it].hasValue(), it + '=' + oldObject.metadata.annotations[it])
    - name: isUnmarked
      expression: size(variables.marks) == 0
    - name: isOwn
      expression: >-
        variables.marks == ['rigs.dev/opener=member:' + request.userInfo.username] && request.userInfo.username != 'admin'
  validations:
    - expression: "oldObject != null || variables.isUnmarked || variables.isOwn"
      messageExpression: >-
        'rigs.dev/opener can only be member:' + request.userInfo.username +
        ', and only a daemon sets rigs.dev/token and rigs.dev/host; remove those annotations'
      reason: Forbidden
    - expression: "oldObject == null || variables.marks == variables.oldMarks"
      message: the annotations rigs.dev/opener, rigs.dev/token and rigs.dev/host cannot be changed
      reason: Forbidden
    - expression: "oldObject != null || !has(object.spec.worktree)"
      message: a worktree is a folder of a host, which only that host can check; open this rig with rigctl there
      reason: Forbidden
    # Whatever runs in a person's rig can push with that person's access.
    - expression: >-
        oldObject == null || variables.isUnmarked || variables.isOwn ||
        variables.marks[0].startsWith('rigs.dev/opener=agent:') ||
        object.spec.?env == oldObject.spec.?env && object.spec.?services == oldObject.spec.?services
      message: change the env or the services of a rig that a person opened with rigctl, so that its host knows of it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rigs-opener}
spec: {policyName: rigs-opener, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rigs-images}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rigs.dev], apiVersions: ["*"], resources: [rigimages], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-an-admin
      expression: "!authorizer.group('rigs.dev').resource('rigpolicies').namespace(request.namespace).check('create').allowed()"
  validations:
    - expression: >-
        object.metadata.?annotations[?'rigs.dev/anonymous-pull'].hasValue() ||
        oldObject != null && object.spec.from == oldObject.spec.from &&
        !oldObject.metadata.?annotations[?'rigs.dev/anonymous-pull'].hasValue()
      message: only an admin's image is pulled with the hosts' credentials; add the annotation rigs.dev/anonymous-pull
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rigs-images}
spec: {policyName: rigs-images, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rigs-workspaces}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [UPDATE, DELETE]}
  matchConditions:
    - name: a-host
      expression: >-
        request.userInfo.username == 'system:serviceaccount:rigs-system:rigs-host' ||
        'rigs:hosts' in request.userInfo.?groups.orValue([])
  validations:
    - expression: "oldObject.metadata.?labels[?'rigs.dev/workspace'].hasValue()"
      message: Rigs did not make this namespace; use kubectl, or give it the label rigs.dev/workspace=true
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rigs-workspaces}
spec: {policyName: rigs-workspaces, validationActions: [Deny]}
