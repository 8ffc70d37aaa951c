! libcluster for Fortran. Compile this file with your program, since a compiled module suits only
! the compiler that made it. Each call is that of cluster.h, and has the same manual page.
!
! A handle is a type(c_ptr), and c_null_ptr stands for NULL. A name must end in c_null_char.
! Data goes by address, as c_loc(x), and an argument that may be NULL for "not wanted" is optional.
! cluster_string() turns a C string that a call returns into a Fortran one.
module cluster
  use, intrinsic :: iso_c_binding
  implicit none

  real(c_double), parameter :: CLUSTER_FOREVER = -1.0_c_double
  integer(c_int), parameter :: CLUSTER_ALIGNMENT = 16
  integer(c_int64_t), parameter :: CLUSTER_MAX_SIZE = 2_c_int64_t**36
  integer(c_int), parameter :: CLUSTER_MAX_NAME = 127
  integer(c_int), parameter :: CLUSTER_MAX_INPUTS = 1048576
  integer(c_int), parameter :: CLUSTER_MAX_OUTPUTS = 1048576

  integer(c_int), parameter :: CLUSTER_EINVAL = -1
  integer(c_int), parameter :: CLUSTER_ENOMEM = -2
  integer(c_int), parameter :: CLUSTER_ENOENT = -3
  integer(c_int), parameter :: CLUSTER_EEXIST = -4
  integer(c_int), parameter :: CLUSTER_ETOOBIG = -5
  integer(c_int), parameter :: CLUSTER_ESTATE = -6
  integer(c_int), parameter :: CLUSTER_ETIMEDOUT = -7
  integer(c_int), parameter :: CLUSTER_ECANCELED = -8
  integer(c_int), parameter :: CLUSTER_ETASK = -9
  integer(c_int), parameter :: CLUSTER_ECRASHED = -10
  integer(c_int), parameter :: CLUSTER_EINPUT = -11
  integer(c_int), parameter :: CLUSTER_ERESOURCES = -12
  integer(c_int), parameter :: CLUSTER_EACTOR = -13
  integer(c_int), parameter :: CLUSTER_EWORKER = -14
  integer(c_int), parameter :: CLUSTER_ECLUSTER = -15
  integer(c_int), parameter :: CLUSTER_ESYSTEM = -16
  integer(c_int), parameter :: CLUSTER_EEXPIRED = -17

  interface
    integer(c_int) function cluster_register(name, fn, user) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_funptr), value :: fn
      type(c_ptr), value :: user
    end function

    subroutine cluster_serve() bind(c)
      import
    end subroutine

    integer(c_int) function cluster_init(config, handle) bind(c)
      import
      type(c_ptr), value :: config
      type(c_ptr), intent(out) :: handle
    end function

    integer(c_int) function cluster_finalize(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end function

    type(c_ptr) function cluster_config_new() bind(c)
      import
    end function

    subroutine cluster_config_free(config) bind(c)
      import
      type(c_ptr), value :: config
    end subroutine

    integer(c_int) function cluster_config_local(config, local) bind(c)
      import
      type(c_ptr), value :: config
      integer(c_int), value :: local
    end function

    integer(c_int) function cluster_config_resource(config, name, amount) bind(c)
      import
      type(c_ptr), value :: config
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: amount
    end function

    integer(c_int) function cluster_config_bind(config, bind) bind(c)
      import
      type(c_ptr), value :: config
      integer(c_int), value :: bind
    end function

    integer(c_int) function cluster_config_worker_entry(config, entry) bind(c)
      import
      type(c_ptr), value :: config
      type(c_funptr), value :: entry
    end function

    integer(c_int) function cluster_submit(handle, name, arg, size, opts, future) bind(c)
      import
      type(c_ptr), value :: handle, arg, opts
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: size
      type(c_ptr), intent(out) :: future
    end function

    integer(c_int) function cluster_exec(handle, argv, opts, future) bind(c)
      import
      type(c_ptr), value :: handle, opts
      type(c_ptr), intent(in) :: argv(*)
      type(c_ptr), intent(out) :: future
    end function

    integer(c_int) function cluster_map(handle, name, items, count, item_size, results, &
        result_size, opts) bind(c)
      import
      type(c_ptr), value :: handle, items, results, opts
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: count, item_size, result_size
    end function

    integer(c_int) function cluster_opts_statuses(opts, statuses) bind(c)
      import
      type(c_ptr), value :: opts, statuses
    end function

    integer(c_int) function cluster_opts_journal(opts, path) bind(c)
      import
      type(c_ptr), value :: opts
      character(kind=c_char), intent(in), optional :: path(*)
    end function

    integer(c_int) function cluster_get(future, data, size) bind(c)
      import
      type(c_ptr), value :: future
      type(c_ptr), intent(out), optional :: data
      integer(c_size_t), intent(out), optional :: size
    end function

    integer(c_int) function cluster_get_timed(future, seconds, data, size) bind(c)
      import
      type(c_ptr), value :: future
      real(c_double), value :: seconds
      type(c_ptr), intent(out), optional :: data
      integer(c_size_t), intent(out), optional :: size
    end function

    integer(c_int) function cluster_wait(futures, count, needed, seconds, finished) bind(c)
      import
      type(c_ptr), intent(inout) :: futures(*)
      integer(c_size_t), value :: count, needed
      real(c_double), value :: seconds
      integer(c_size_t), intent(out), optional :: finished
    end function

    integer(c_int) function cluster_output(future, index, output) bind(c)
      import
      type(c_ptr), value :: future
      integer(c_size_t), value :: index
      type(c_ptr), intent(out) :: output
    end function

    integer(c_int) function cluster_cancel(future) bind(c)
      import
      type(c_ptr), value :: future
    end function

    subroutine cluster_release(future) bind(c)
      import
      type(c_ptr), value :: future
    end subroutine

    integer(c_int) function cluster_queue_new(handle, queue) bind(c)
      import
      type(c_ptr), value :: handle
      type(c_ptr), intent(out) :: queue
    end function

    integer(c_int) function cluster_queue_add(queue, future, tag) bind(c)
      import
      type(c_ptr), value :: queue, future, tag
    end function

    integer(c_int) function cluster_queue_next(queue, seconds, future, tag) bind(c)
      import
      type(c_ptr), value :: queue
      real(c_double), value :: seconds
      type(c_ptr), intent(out) :: future
      type(c_ptr), intent(out), optional :: tag
    end function

    integer(c_int) function cluster_queue_fd(queue) bind(c)
      import
      type(c_ptr), value :: queue
    end function

    subroutine cluster_queue_free(queue) bind(c)
      import
      type(c_ptr), value :: queue
    end subroutine

    integer(c_int) function cluster_set_result(task, data, size) bind(c)
      import
      type(c_ptr), value :: task, data
      integer(c_size_t), value :: size
    end function

    type(c_ptr) function cluster_result_buffer(task, size) bind(c)
      import
      type(c_ptr), value :: task
      integer(c_size_t), value :: size
    end function

    type(c_ptr) function cluster_output_buffer(task, index, size) bind(c)
      import
      type(c_ptr), value :: task
      integer(c_size_t), value :: index, size
    end function

    integer(c_int) function cluster_set_result_future(task, future) bind(c)
      import
      type(c_ptr), value :: task, future
    end function

    integer(c_int) function cluster_fail(task, code, message) bind(c)
      import
      type(c_ptr), value :: task
      integer(c_int), value :: code
      character(kind=c_char), intent(in) :: message(*)
    end function

    type(c_ptr) function cluster_task_user(task) bind(c)
      import
      type(c_ptr), value :: task
    end function

    type(c_ptr) function cluster_task_cluster(task) bind(c)
      import
      type(c_ptr), value :: task
    end function

    type(c_ptr) function cluster_task_node(task) bind(c)
      import
      type(c_ptr), value :: task
    end function

    type(c_ptr) function cluster_task_gpus(task) bind(c)
      import
      type(c_ptr), value :: task
    end function

    integer(c_size_t) function cluster_task_inputs(task) bind(c)
      import
      type(c_ptr), value :: task
    end function

    integer(c_int) function cluster_task_input(task, index, data, size) bind(c)
      import
      type(c_ptr), value :: task
      integer(c_size_t), value :: index
      type(c_ptr), intent(out), optional :: data
      integer(c_size_t), intent(out), optional :: size
    end function

    type(c_ptr) function cluster_opts_new() bind(c)
      import
    end function

    subroutine cluster_opts_free(opts) bind(c)
      import
      type(c_ptr), value :: opts
    end subroutine

    integer(c_int) function cluster_opts_cpus(opts, cpus) bind(c)
      import
      type(c_ptr), value :: opts
      real(c_double), value :: cpus
    end function

    integer(c_int) function cluster_opts_gpus(opts, gpus) bind(c)
      import
      type(c_ptr), value :: opts
      real(c_double), value :: gpus
    end function

    integer(c_int) function cluster_opts_memory(opts, bytes) bind(c)
      import
      type(c_ptr), value :: opts
      real(c_double), value :: bytes
    end function

    integer(c_int) function cluster_opts_resource(opts, name, amount) bind(c)
      import
      type(c_ptr), value :: opts
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: amount
    end function

    integer(c_int) function cluster_opts_node(opts, node) bind(c)
      import
      type(c_ptr), value :: opts
      character(kind=c_char), intent(in), optional :: node(*)
    end function

    integer(c_int) function cluster_opts_spread(opts, spread) bind(c)
      import
      type(c_ptr), value :: opts
      integer(c_int), value :: spread
    end function

    integer(c_int) function cluster_opts_retries(opts, retries) bind(c)
      import
      type(c_ptr), value :: opts
      integer(c_int), value :: retries
    end function

    integer(c_int) function cluster_opts_restarts(opts, restarts) bind(c)
      import
      type(c_ptr), value :: opts
      integer(c_int), value :: restarts
    end function

    integer(c_int) function cluster_opts_timeout(opts, seconds) bind(c)
      import
      type(c_ptr), value :: opts
      real(c_double), value :: seconds
    end function

    integer(c_int) function cluster_opts_pure(opts, pure) bind(c)
      import
      type(c_ptr), value :: opts
      integer(c_int), value :: pure
    end function

    integer(c_int) function cluster_opts_priority(opts, priority) bind(c)
      import
      type(c_ptr), value :: opts
      integer(c_int), value :: priority
    end function

    integer(c_int) function cluster_opts_inline(opts, allowed) bind(c)
      import
      type(c_ptr), value :: opts
      integer(c_int), value :: allowed
    end function

    integer(c_int) function cluster_opts_outputs(opts, count) bind(c)
      import
      type(c_ptr), value :: opts
      integer(c_size_t), value :: count
    end function

    integer(c_int) function cluster_opts_inputs(opts, inputs, count) bind(c)
      import
      type(c_ptr), value :: opts
      type(c_ptr), intent(in) :: inputs(*)
      integer(c_size_t), value :: count
    end function

    integer(c_int) function cluster_put(handle, data, size, object) bind(c)
      import
      type(c_ptr), value :: handle, data
      integer(c_size_t), value :: size
      type(c_ptr), intent(out) :: object
    end function

    integer(c_int) function cluster_register_actor(type, construct, destroy, user) bind(c)
      import
      character(kind=c_char), intent(in) :: type(*)
      type(c_funptr), value :: construct, destroy
      type(c_ptr), value :: user
    end function

    integer(c_int) function cluster_register_method(type, method, fn) bind(c)
      import
      character(kind=c_char), intent(in) :: type(*), method(*)
      type(c_funptr), value :: fn
    end function

    integer(c_int) function cluster_set_state(task, state) bind(c)
      import
      type(c_ptr), value :: task, state
    end function

    type(c_ptr) function cluster_task_state(task) bind(c)
      import
      type(c_ptr), value :: task
    end function

    integer(c_int) function cluster_actor_create(handle, type, arg, size, opts, actor) bind(c)
      import
      type(c_ptr), value :: handle, arg, opts
      character(kind=c_char), intent(in) :: type(*)
      integer(c_size_t), value :: size
      integer(c_int64_t), intent(out) :: actor
    end function

    integer(c_int) function cluster_actor_call(handle, actor, method, arg, size, opts, future) &
        bind(c)
      import
      type(c_ptr), value :: handle, arg, opts
      integer(c_int64_t), value :: actor
      character(kind=c_char), intent(in) :: method(*)
      integer(c_size_t), value :: size
      type(c_ptr), intent(out) :: future
    end function

    integer(c_int) function cluster_actor_destroy(handle, actor) bind(c)
      import
      type(c_ptr), value :: handle
      integer(c_int64_t), value :: actor
    end function

    integer(c_int) function cluster_actor_kill(handle, actor) bind(c)
      import
      type(c_ptr), value :: handle
      integer(c_int64_t), value :: actor
    end function

    integer(c_int) function cluster_python(handle, target, arg, size, opts, future) bind(c)
      import
      type(c_ptr), value :: handle, arg, opts
      character(kind=c_char), intent(in) :: target(*)
      integer(c_size_t), value :: size
      type(c_ptr), intent(out) :: future
    end function

    integer(c_int) function cluster_python_json(handle, target, json, opts, future) bind(c)
      import
      type(c_ptr), value :: handle, opts
      character(kind=c_char), intent(in) :: target(*), json(*)
      type(c_ptr), intent(out) :: future
    end function

    integer(c_int) function cluster_nodes(handle, nodes) bind(c)
      import
      type(c_ptr), value :: handle
      type(c_ptr), intent(out) :: nodes
    end function

    subroutine cluster_nodes_free(nodes) bind(c)
      import
      type(c_ptr), value :: nodes
    end subroutine

    integer(c_size_t) function cluster_nodes_count(nodes) bind(c)
      import
      type(c_ptr), value :: nodes
    end function

    type(c_ptr) function cluster_nodes_name(nodes, node) bind(c)
      import
      type(c_ptr), value :: nodes
      integer(c_size_t), value :: node
    end function

    type(c_ptr) function cluster_nodes_resource(nodes, node, n) bind(c)
      import
      type(c_ptr), value :: nodes
      integer(c_size_t), value :: node, n
    end function

    real(c_double) function cluster_nodes_amount(nodes, node, resource) bind(c)
      import
      type(c_ptr), value :: nodes
      integer(c_size_t), value :: node
      character(kind=c_char), intent(in) :: resource(*)
    end function

    type(c_ptr) function cluster_error(future) bind(c)
      import
      type(c_ptr), value :: future
    end function

    integer(c_int) function cluster_error_code(future) bind(c)
      import
      type(c_ptr), value :: future
    end function

    type(c_ptr) function cluster_last_error() bind(c)
      import
    end function

    type(c_ptr) function cluster_strerror(code) bind(c)
      import
      integer(c_int), value :: code
    end function
  end interface

contains

  function cluster_string(text) result(string)
    type(c_ptr), intent(in) :: text
    character(len=:), allocatable :: string
    character(kind=c_char), pointer :: letters(:)
    interface
      integer(c_size_t) function strlen(text) bind(c)
        import
        type(c_ptr), value :: text
      end function
    end interface

    string = ''
    if (.not. c_associated(text)) return
    call c_f_pointer(text, letters, [strlen(text)])
    string = transfer(letters, repeat(' ', size(letters)))
  end function
end module
