; What was simplified in the meaning of ReduceMean.
; `unsat` shows: (N = 0) = false and (1 <= N) = true and (N <= 0) = false and 1*1 = 1 and 1*N = N and wrap(-1) = -1
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(define-fun t1 () Int (- 1))
(assert (not (and (and (= (= (to_real n1) 0.0) false) (and (= (<= 1 n1) true) (= (<= n1 0) false))) (and (= (* 1 1) 1) (and (= (* 1 n1) n1) (= (ite (and (<= (- 9223372036854775808) t1) (<= t1 9223372036854775807)) t1 (+ (- 9223372036854775808) (mod (- t1 (- 9223372036854775808)) 18446744073709551616))) t1))))))
(check-sat)
