# Routers and groups prove themselves to one another with the Secret pando-cluster-tls, and follow
# its changes without a restart. A group's port for probes and scrapes stays plain.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component=router
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: pando-router}
      spec:
        template:
          spec:
            containers:
              - name: router
                env:
                  - {name: PANDO_CLUSTER_CERT, value: /cluster-tls/tls.crt}
                  - {name: PANDO_CLUSTER_KEY, value: /cluster-tls/tls.key}
                  - {name: PANDO_CLUSTER_CA, value: /cluster-tls/ca.crt}
                volumeMounts:
                  - {name: cluster-tls, mountPath: /cluster-tls, readOnly: true}
            volumes:
              - name: cluster-tls
                secret: {secretName: pando-cluster-tls}
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component=worker
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: pando-worker}
      spec:
        template:
          spec:
            containers:
              - name: worker
                env:
                  - {name: PANDO_CLUSTER_CERT, value: /cluster-tls/tls.crt}
                  - {name: PANDO_CLUSTER_KEY, value: /cluster-tls/tls.key}
                  - {name: PANDO_CLUSTER_CA, value: /cluster-tls/ca.crt}
                volumeMounts:
                  - {name: cluster-tls, mountPath: /cluster-tls, readOnly: true}
            volumes:
              - name: cluster-tls
                secret: {secretName: pando-cluster-tls}
