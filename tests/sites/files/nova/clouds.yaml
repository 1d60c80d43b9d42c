clouds:
  site:
    auth:
      auth_url: http://{{ controller }}:5000/v3
      username: admin
      password: "{{ password }}"
      project_name: admin
      user_domain_id: default
      project_domain_id: default
    compute_endpoint_override: http://{{ controller }}:8774/v2.1
    image_endpoint_override: http://{{ controller }}:9292
